"""Where a scan's voxels lie in the patient, and the way from them to the standard view and back.

Vectors are in DICOM's patient axes: x to the left, y to the back, z to the head. Affines are in NIfTI's, whose x and y
point the other way.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from groundglass.arrays import Array
from groundglass.errors import Reason, Refusal

Vector = tuple[float, ...]
STEEPEST_TILT = np.cos(np.radians(35))
OTHER_AXES = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Takes an affine from DICOM's axes to NIfTI's, and back."""
LONGEST_PIXEL = 3
"""A volume whose axial pixels are longer than this many widths was cut in another plane."""
NARROWEST_SLICE = 16
MOST_PLANES_A_SLICE = 4
SMALLEST_MM, LARGEST_MM = 1e-6, 1e6


@dataclass(frozen=True)
class View:
    """How a stored image becomes the standard view: square pixels, seen from the feet, front up, right on the left."""

    shape: tuple[int, int]
    """Rows and columns, as stored."""
    spacing: Vector | None = None
    """Millimetres between rows, and between columns."""
    orientation: Vector | None = None
    """The direction along a row, and then down a column."""
    normal: Vector | None = None
    """A unit vector towards the head. Without it, the image is left as it lies."""
    transposed: bool = False
    row_step: int = 1
    column_step: int = 1

    @classmethod
    def of(cls, shape: tuple[int, int], spacing: Vector | None, orientation: Vector | None) -> "View":
        """Refuses a plane that is not axial."""
        spacing = spacing if spacing and min(spacing) >= SMALLEST_MM and max(spacing) <= LARGEST_MM else None
        if not orientation or not any(orientation):
            return cls(shape, spacing)
        normal = normal_of(orientation)
        if not is_axial(orientation):
            view = "sagittal" if abs(normal[0]) > abs(normal[1]) else "coronal"
            raise Refusal(Reason.NOT_AXIAL, f"This is a {view} view, not an axial one. Send the axial series.")
        across, down = orientation[:3], orientation[3:]
        transposed = abs(across[1]) > abs(across[0])
        if transposed:
            across, down = down, across
        headward = tuple(part if normal[2] > 0 else -part for part in normal)
        steps = (1 if down[1] > 0 else -1, 1 if across[0] > 0 else -1)
        return cls(shape, spacing, orientation, headward, transposed, *steps)

    @property
    def square(self) -> tuple[int, int]:
        """The rows and columns once the coarser of the two is as fine as the other."""
        if not self.spacing:
            return self.shape
        rows, columns = (mm / min(self.spacing) for mm in self.spacing)
        return round(self.shape[0] * rows), round(self.shape[1] * columns)

    @property
    def standard_shape(self) -> tuple[int, ...]:
        return self.square[::-1] if self.transposed else self.square

    @property
    def pixel_area(self) -> float | None:
        """Of a pixel of the standard view, in square millimetres."""
        if not self.spacing:
            return None
        return self.spacing[0] * self.spacing[1] * (self.shape[0] * self.shape[1] / (self.square[0] * self.square[1]))

    def standard(self, image: Array) -> Array:
        """Floating-point values are interpolated; whole numbers are labels, and are repeated."""
        image = _resized(image, self.square)
        return np.ascontiguousarray((image.T if self.transposed else image)[:: self.row_step, :: self.column_step])

    def stored(self, image: Array) -> Array:
        """Back from the standard view."""
        unflipped = image[:: self.row_step, :: self.column_step]
        return _resized(unflipped.T if self.transposed else unflipped, self.shape)


@dataclass(frozen=True, eq=False)
class Grid:
    """A source's own voxels, in its own axis order."""

    shape: tuple[int, ...]
    affine: Array
    """4 × 4, from a voxel's index to millimetres."""
    axis: int
    """The one along which the slices lie. Of the other two, the first is a stored image's columns."""
    view: View
    slices: tuple[int | None, ...]
    """For each plane along `axis`, which of the volume's slices lies there."""
    placed: bool = True
    """False where the source has no affine, and this one holds only the voxels' size."""

    @classmethod
    def of(cls, shape: tuple[int, ...], affine: Array | None, spacing: Vector | None = None) -> "Grid":
        """Of an array with three axes. `spacing` serves where there is no affine."""
        placed = affine is not None
        affine = np.diag([*(spacing or (1, 1, 1)), 1.0]) if affine is None else affine
        if not np.all(np.abs(affine) <= LARGEST_MM) or abs(np.linalg.det(affine[:3, :3])) < SMALLEST_MM:
            raise Refusal(Reason.DAMAGED, "This volume's affine gives its voxels no size or place. Export it again.")
        steps = (OTHER_AXES @ affine)[:3, :3].T
        sizes = np.linalg.norm(steps, axis=1)
        # What a program writes when it is handed a bare array.
        measured = not np.array_equal(np.abs(affine), np.eye(4))
        oriented = placed and measured
        axis = _axial_axis(steps / sizes[:, None]) if oriented else _odd_axis(shape)
        across, down = (other for other in range(3) if other != axis)
        view = View.of(
            (shape[down], shape[across]),
            (float(sizes[down]), float(sizes[across])) if measured else None,
            (*steps[across] / sizes[across], *steps[down] / sizes[down]) if oriented else None,
        )
        if min(view.shape) < NARROWEST_SLICE or max(sizes[[across, down]]) > LONGEST_PIXEL * min(sizes[[across, down]]):
            raise Refusal(Reason.NOT_AXIAL, "This volume was not cut in axial slices. Send the axial series.")
        headward = view.normal is None or np.dot(view.normal, steps[axis]) > 0
        return cls(shape, affine, axis, view, tuple(range(shape[axis]))[:: -1 if headward else 1], placed)

    @classmethod
    def through(cls, corners: Sequence[Vector], view: View) -> "Grid":
        """The even grid through oriented slices' first pixels, head first. A gap's planes have no slice."""
        assert view.orientation and view.spacing
        # As other programs stack DICOM: along the normal that makes the axes right-handed.
        normal = np.array(normal_of(view.orientation))
        order = np.argsort(np.array(corners) @ normal)
        points = np.array(corners)[order]
        positions, step = points @ normal, normal
        slices: list[int | None] = [int(order[0])]
        if len(points) > 1:
            gaps = np.maximum(np.diff(positions), SMALLEST_MM)
            count = min(round(gaps.sum() / np.median(gaps)), MOST_PLANES_A_SLICE * len(points)) + 1
            step, planes = (points[-1] - points[0]) / (count - 1), np.linspace(positions[0], positions[-1], count)
            nearest = np.rint(np.interp(planes, positions, np.arange(len(points)))).astype(int)
            thickness = np.maximum(
                np.minimum(np.append(gaps[0], gaps), np.append(gaps, gaps[-1])), gaps.sum() / (count - 1)
            )
            near = np.abs(positions[nearest] - planes) <= 0.51 * thickness[nearest]
            slices = [int(order[index]) if within else None for index, within in zip(nearest, near, strict=True)]
        across, down = np.reshape(view.orientation, (2, 3)) * np.array(view.spacing)[::-1, None]
        affine = affine_of(np.array([across, down, step]), points[0])
        return cls((*view.shape[::-1], len(slices)), affine, 2, view, tuple(slices))

    @classmethod
    def unplaced(cls, count: int, view: View) -> "Grid":
        """Of slices that lie who knows where, in their order."""
        affine = np.diag([*(view.spacing or (1, 1))[::-1], 1.0, 1.0])
        return cls((*view.shape[::-1], count), affine, 2, view, tuple(range(count)), placed=False)

    def position(self, plane: int) -> float | None:
        """Millimetres towards the head."""
        if self.view.normal:
            return float(np.dot(self.view.normal, self.centre(plane)))
        return plane * float(np.linalg.norm(self.affine[:3, self.axis])) if self.view.spacing else None

    def centre(self, plane: int) -> Array:
        index = (np.array(self.shape) - 1) / 2
        index[self.axis] = plane
        return (OTHER_AXES @ self.affine @ np.append(index, 1))[:3]

    def planes(self, voxels: Array) -> Array:
        """A view of an array of this shape, as planes × stored rows × stored columns."""
        return np.moveaxis(voxels, self.axis, 0).transpose(0, 2, 1)


def affine_of(steps: Array, origin: Array) -> Array:
    """From each axis's step and the first voxel's place, both in DICOM's axes."""
    return OTHER_AXES @ np.block([[steps.T, origin[:, None]], [np.array([0, 0, 0, 1])]])


def is_axial(orientation: Vector) -> bool:
    return bool(abs(normal_of(orientation)[2]) >= STEEPEST_TILT)


def normal_of(orientation: Vector) -> Vector:
    ax, ay, az, bx, by, bz = orientation
    return ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx


def _axial_axis(directions: Array) -> int:
    """Judged by the plane of the other two, since a tilted gantry shears the stack."""
    return int(np.abs(np.cross(directions[[1, 2, 0]], directions[[2, 0, 1]])[:, 2]).argmax())


def _odd_axis(shape: tuple[int, ...]) -> int:
    """A scanner's slices are square. Failing that, they are the last axis."""
    return next((axis for axis in (2, 0, 1) if shape[axis - 1] == shape[axis - 2]), 2)


def _resized(image: Array, shape: tuple[int, int]) -> Array:
    if image.shape == shape:
        return image
    interpolation = cv2.INTER_CUBIC if image.dtype.kind == "f" else cv2.INTER_NEAREST_EXACT
    return cv2.resize(image, shape[::-1], interpolation=interpolation)
