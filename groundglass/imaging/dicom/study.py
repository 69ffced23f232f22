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
    found = _Findings(skipped=list(strays), unread=len(strays))
    for stack in stacks:
        found.add(stack)
    order = {cause.value: rank for rank, cause in enumerate(CAUSES)}
    skipped = sorted(found.skipped, key=lambda item: order.get(item.reason, len(order)))
    series = tuple(replace(own, unread=own.unread + found.unread) for own in ranked(found.series))
    images = [image for stack in stacks for image in stack.images]
    first, age = images[0], next((image.age for image in images if image.age is not None), None)
    header = (first.accession, age, first.study_uid, first.study_time)
    return Study(source, series, first.patient, tuple(skipped), tuple(found.notes), *header)


@dataclass
class _Findings:
    series: list[tuple[Label, Series]] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unread: int = 0

    def add(self, stack: Stack) -> None:
        if stack.ambiguous:
            self._skip_series(stack.images[0], Refusal(Reason.AMBIGUOUS))
            return
        damaged = [image for image in stack.images if image.damaged]
        refused = {image.refusal.reason: image for image in stack.images[::-1] if image.refusal and not image.damaged}
        for image in refused.values():
            self._skip_series(image, image.refusal)
        before = len(self.series)
        for image, frames in _of_one_shape(stack.images):
            if usable := self._in_hounsfield(image, frames):
                self.series.append((image.label, series_of(image.label, usable, damaged)))
                self._note(REJOINED if stack.rejoined else None, image.label)
        if len(self.series) == before:
            self.skipped += [Skipped.refused(image.file.name, image.refusal) for image in damaged if image.refusal]
            # With no other image to bear its UID out, it may be any series' own.
            alone = damaged[0] if len(damaged) == len(stack.images) == 1 else None
            self.unread += bool(alone and (not alone.orientation or is_axial(alone.orientation)))

    def _in_hounsfield(self, image: Image, frames: list[Frame]) -> list[Frame]:
        if doubtful := [frame.hounsfield for frame in frames if not frame.vouched]:
            try:
                require_hounsfield(doubtful)
            except Refusal as refusal:
                self._skip_series(image, refusal)
                return [frame for frame in frames if frame.vouched]
            self._note(NO_SCALE, image.label)
        return frames

    def _note(self, text: str | None, label: Label) -> None:
        if (
            text
            and (note := text.format("A series" if label.number is None else f"Series {label.number}"))
            not in self.notes
        ):
            self.notes.append(note)

    def _skip_series(self, image: Image, refusal: Refusal | None) -> None:
        if refusal:
            skipped, label = Skipped.refused(image.file.name, refusal), image.label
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
