"""Read one study: choose its series, score it, and put the reading together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from groundglass.arrays import Array
from groundglass.errors import Refusal
from groundglass.imaging.studies import Series, Skipped, Study
from groundglass.imaging.volume import Slice, Volume
from groundglass.models import consensus
from groundglass.models.manifest import OperatingPoint
from groundglass.reading import extent, findings, key_slices, study_model
from groundglass.reading.lesions import Found, find_lesions
from groundglass.reading.masks import Masks
from groundglass.reading.results import (
    KeySlice,
    MemberReading,
    Probabilities,
    Reading,
    Refused,
    Result,
    SeriesRead,
    SliceReading,
)
from groundglass.reading.scoring import Scan, Score, Scorer, Watch
from groundglass.reading.slabs import steps_of
from groundglass.reading.verdicts import MARKED_OPACITY_PERCENT, SCOPE, Demands, Evidence, Rule

OTHER_SERIES = "Another axial series was read. This one can be chosen instead."
TURNED = "The pictures were turned {} to stand upright."
TURNS = {1: "a quarter turn clockwise", 2: "a half turn", 3: "a quarter turn anticlockwise"}


@dataclass(frozen=True)
class SliceResult:
    """A slice that was read, with its slab's masks. Beyond the lungs it has none."""

    slice: Slice
    masks: Masks | None


@dataclass(frozen=True)
class Examined:
    """A result with what it was made from. The slices can be loaded only while the upload's spool is open."""

    result: Result
    study: Study | None = None
    volume: Volume | None = None
    scan: Scan | None = None

    @cached_property
    def slices(self) -> Sequence[SliceResult]:
        """One for each of the reading's `slices`, turned upright as those are. The masks show just its lesions."""
        if self.result.status == "refused" or not self.scan:
            return []
        shown = [lesion.number for lesion in self.result.lesions or ()]
        masks = (slab.score.masks.showing(shown) if slab.score else None for slab in self.scan.slabs)
        return [
            SliceResult(item, own) for slab, own in zip(self.scan.slabs, masks, strict=True) for item in slab.slices
        ]


@dataclass(frozen=True)
class StudyReader:
    scorer: Scorer
    rule: Rule
    demands: Demands
    watch: Watch | None = None

    def read(self, study: Study, candidates: tuple[Series, ...]) -> Examined:
        """The first candidate with lung in it is read: headers often name the wrong part of the body."""
        failed: dict[int, Skipped] = {}
        for series in candidates:
            try:
                scan = self.scorer.scan(series.volume, self.watch)
                unreadable = [Skipped.refused(item.file, refusal) for item, refusal in scan.refused]
                others = [
                    failed.get(id(other)) or other.passed_over("other-series", OTHER_SERIES)
                    for other in study.series
                    if other is not series
                ]
                skipped = [*unreadable, *series.skipped, *study.skipped, *others]
                found = find_lesions(scan, series.volume.hounsfield)
                return Examined(self._reading(study, series, found, skipped), study, series.volume, found.scan)
            except Refusal as refusal:
                failed[id(series)] = series.passed_over(refusal.reason.value, refusal.message)
        causes = (*failed.values(), *study.skipped)
        refused = Refused(
            source=study.source,
            reason=causes[0].reason,
            message=causes[0].message,
            patient=study.patient,
            skipped=causes if len(causes) > 1 else (),
        )
        return Examined(refused, study)

    def _reading(self, study: Study, series: Series, found: Found, skipped: list[Skipped]) -> Reading:
        manifest, scan = self.scorer.classifier.manifest, found.scan
        counted = study_model.counted_in(scan, manifest)
        probabilities, members = study_model.joined(manifest, counted.features)
        slices, middles, coverage = self._slice_readings(scan), extent.middle_slices(scan), extent.coverage_of(scan)
        # One consolidated lobe is marked, though it is little of both lungs: judge by the worst fifth.
        opaque = np.array([slices[middles[place]].involvement_percent for place in counted.places])
        worst = study_model.contributions(opaque, counted.weights, (0, 0.2)) @ opaque
        marked = bool(max(worst, sum(lesion.percent for lesion in found.lesions)) >= MARKED_OPACITY_PERCENT)
        unread = extent.unread_in(scan, series.unread + self.demands.undelivered)
        evidence = Evidence(manifest, probabilities, members, coverage, marked, unread, study.age, self.demands)
        points = {point.name: point for point in manifest.points_for(len(counted.places))}
        decision = evidence.decide(points[self.rule.name] if isinstance(self.rule, OperatingPoint) else self.rule)
        votes = consensus.heaviest(members, manifest.positive_index)
        steps = steps_of(scan.slices)
        step = None if steps is None else round(float(np.median(steps)), 2)
        reading = Reading(
            source=study.source,
            model=self.scorer.classifier.name,
            model_version=manifest.version,
            model_hash=" ".join(manifest.files.values()),
            finder_version=self.scorer.finder.manifest.version,
            verdict=decision.verdict,
            summary=decision.summary,
            probabilities=self._named(probabilities),
            positive=manifest.positive,
            prevalence=manifest.prevalence,
            operating_point=decision,
            operating_points=[evidence.decide(point) for point in points.values()],
            marked_opacity=marked,
            involvement_percent=0,
            involvement=found.involvement,
            lesions=found.lesions,
            zones=found.zones,
            coverage=coverage,
            unread_images=unread.images,
            patient=study.patient,
            study_time=study.time or None,
            series=SeriesRead(
                series.description, scan.oriented, series.uid, series.number, step, series.volume.hounsfield
            ),
            members=[
                MemberReading(member.name, round(member.weight, 4), self._named(opinion), manifest.classes[vote])
                for member, opinion, vote in zip(manifest.members, members, votes, strict=True)
            ],
            key_slices=self._key_slices(scan, counted),
            slices=slices,
            skipped=skipped,
            notes=[*study.notes, *([TURNED.format(TURNS[scan.turns])] if scan.turns else [])],
            meaning=evidence.meaning,
            small_print=SCOPE,
        )
        return findings.totalled(reading)

    def _key_slices(self, scan: Scan, counted: study_model.Counted) -> list[KeySlice]:
        """The middle slice of each key slab."""
        features, slices, middles = counted.features, scan.slices, extent.middle_slices(scan)

        def key_slice(place: int) -> KeySlice:
            index, score = middles[counted.places[place]], features.scores[place]
            return key_slices.key_slice(index, slices[index].grey(), score.activation, score.box)

        places = key_slices.key_places(features.probabilities[:, features.positive], features.parts)
        return list(self.scorer.pool.map(key_slice, places))

    def _slice_readings(self, scan: Scan) -> list[SliceReading]:
        readings = list[SliceReading]()
        for slab in scan.slabs:
            shared = self._slab_reading(slab.score) if slab.score else SliceReading(0, "", scored=False)
            for item in slab.slices:
                position = None if item.position is None else round(item.position, 2)
                instance, frame = item.frame.numbers if item.frame else (None, None)
                own = replace(shared, index=len(readings), file=item.file, position_mm=position)
                readings.append(replace(own, instance_number=instance, frame=frame))
        return readings

    def _slab_reading(self, score: Score) -> SliceReading:
        named, informative = (
            self._named(score.probabilities),
            study_model.informative(score, self.scorer.classifier.manifest),
        )
        lesions = score.masks.lesion_percents()
        opaque = round(sum(lesions.values(), 0.0), 1)
        return SliceReading(0, "", True, None, named, informative, opaque, score.masks.outlines(), lesions)

    def _named(self, probabilities: Array) -> Probabilities:
        pairs = zip(self.scorer.classifier.manifest.classes, probabilities, strict=True)
        return {name: round(float(probability), 4) for name, probability in pairs}
