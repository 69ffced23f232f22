"""Make a study of its stacks: the series that can be read, and why the rest cannot."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from groundglass.errors import Reason, Refusal
from groundglass.imaging.dicom.frames import Frame
from groundglass.imaging.dicom.grouping import Stack
from groundglass.imaging.dicom.images import Image, Label
from groundglass.imaging.dicom.series import ranked, series_of
from groundglass.imaging.geometry import is_axial
from groundglass.imaging.hounsfield import require_hounsfield
from groundglass.imaging.studies import Series, Skipped, Study

CAUSES = [Reason.AMBIGUOUS, Reason.DAMAGED, Reason.UNSUPPORTED, Reason.NO_HOUNSFIELD, Reason.NOT_AXIAL, Reason.NOT_CT]
"""When a study has no series to read, the first of these that applies is its refusal."""
REJOINED = "{}: each image had UIDs of its own. They were taken as one series, as their positions form one stack."
NO_SCALE = "{}: the header does not say that its values are Hounsfield units. They plainly are, and were taken so."


def study_of(source: str, stacks: list[Stack], strays: list[Skipped]) -> Study:
    """`strays` are unreadable files that may be any series' own."""
    found = _Sorted(skipped=list(strays), unread=len(strays))
    for stack in stacks:
        found.add(stack)
    order = {cause.value: rank for rank, cause in enumerate(CAUSES)}
    skipped = sorted(found.skipped, key=lambda item: order.get(item.reason, len(order)))
    series = tuple(replace(own, unread=own.unread + found.unread) for own in ranked(found.series))
    images = [image for stack in stacks for image in stack.images]
    first, age = images[0], next((image.age for image in images if image.age is not None), None)
    header = (first.accession, age, first.study_uid, first.study_time)
    return Study(source, series, first.patient, tuple(skipped), tuple(dict.fromkeys(found.notes)), *header)


@dataclass
class _Sorted:
    series: list[tuple[Label, Series]] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unread: int = 0

    def add(self, stack: Stack) -> None:
        if stack.ambiguous:
            self._skip_series(stack.images[:1], Refusal(Reason.AMBIGUOUS))
            return
        images = self._in_hounsfield(stack.images)
        unread, parts = [image for image in images if image.unread], _of_one_shape(images)
        for image, frames in parts:
            self.series.append((image.label, series_of(image.label, frames, unread)))
            if stack.rejoined:
                self._note(REJOINED, image.label)
        self._skip_series([image for image in images if not image.damaged and not (parts and image.unread)])
        if not parts:
            self.skipped += [
                Skipped.refused(one.file.name, one.refusal) for one in images if one.refusal and one.damaged
            ]
            # With no other image to bear its UID out, it may be any series' own.
            first = images[0]
            self.unread += len(images) == 1 and first.damaged and (not first.orientation or is_axial(first.orientation))

    def _in_hounsfield(self, images: list[Image]) -> list[Image]:
        """Those whose headers do not vouch for their scale are refused, unless their values do."""
        doubtful = {image: frames for image in images if (frames := [f for f in image.frames if not f.vouched])}
        if not doubtful:
            return images
        try:
            require_hounsfield([frame.hounsfield for frames in doubtful.values() for frame in frames])
        except Refusal as refusal:
            return [replace(one, frames=[], refusal=refusal.bare()) if one in doubtful else one for one in images]
        self._note(NO_SCALE, images[0].label)
        return images

    def _note(self, text: str, label: Label) -> None:
        self.notes.append(text.format("A series" if label.number is None else f"Series {label.number}"))

    def _skip_series(self, images: list[Image], refusal: Refusal | None = None) -> None:
        """Once for each cause, by its first image."""
        causes = {cause.reason: (image, cause) for image in images[::-1] if (cause := refusal or image.refusal)}
        for image, cause in causes.values():
            skipped, label = Skipped.refused(image.file.name, cause), image.label
            self.skipped.append(replace(skipped, series=label.uid, number=label.number, description=label.description))


def _of_one_shape(images: list[Image]) -> list[tuple[Image, list[Frame]]]:
    """The frames that can be stacked together, with the first image that has any of them."""
    firsts: dict[object, Image] = {}
    parts = defaultdict(list)
    for image in images:
        for frame in image.frames:
            key = (image.label.number, *sorted(frame.view.square), bool(frame.view.normal and frame.corner))
            firsts.setdefault(key, image)
            parts[key].append(frame)
    return [(firsts[key], frames) for key, frames in parts.items()]
