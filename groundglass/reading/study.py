"""Read one study: choose its series, score it, and put the reading together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from groundglass.arrays import Array
from groundglass.errors import Refusal
from groundglass.imaging.studies import Series, Skipped, Study
from groundglass.imaging.volume import Slice, Volume
from groundglass.models import consensus
from groundglass.models.manifest import OperatingPoint
from groundglass.reading import extent, key_slices, study_model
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
from groundglass.reading.scoring import Scan, Scorer, Watch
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

    @property
    def slices(self) -> Sequence[SliceResult]:
        """One for each of the reading's `slices`, turned upright as those are."""
        slabs = self.scan.slabs if self.scan else ()
        return [SliceResult(item, slab.score.masks if slab.score else None) for slab in slabs for item in slab.slices]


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
                return Examined(self._reading(study, series, scan, skipped), study, series.volume, scan)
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

    def _reading(self, study: Study, series: Series, scan: Scan, skipped: list[Skipped]) -> Reading:
        manifest = self.scorer.classifier.manifest
        counted = study_model.counted_in(scan, manifest)
        probabilities, members = study_model.joined(manifest, counted.features)
        involvement, coverage = extent.involvement_of(scan), extent.coverage_of(scan)
        # One consolidated lobe is marked, though it is little of both lungs: judge by the worst fifth.
        opaque = np.array([score.masks.percent for score in counted.features.scores])
        worst = study_model.contributions(opaque, counted.weights, (0, 0.2)) @ opaque
        marked = bool(max(worst, involvement["both"].percent) >= MARKED_OPACITY_PERCENT)
        unread = extent.unread_in(scan, series.unread + self.demands.undelivered)
        evidence = Evidence(manifest, probabilities, members, coverage, marked, unread, study.age, self.demands)
        points = {point.name: point for point in manifest.points_for(len(counted.places))}
        decision = evidence.decide(points[self.rule.name] if isinstance(self.rule, OperatingPoint) else self.rule)
        votes = consensus.heaviest(members, manifest.positive_index)
        return Reading(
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
            involvement_percent=involvement["both"].percent,
            involvement=involvement,
            coverage=coverage,
            unread_images=unread.images,
            patient=study.patient,
            series=SeriesRead(series.description, scan.oriented, series.uid, series.number),
            members=[
                MemberReading(member.name, round(member.weight, 4), self._named(opinion), manifest.classes[vote])
                for member, opinion, vote in zip(manifest.members, members, votes, strict=True)
            ],
            key_slices=self._key_slices(scan, counted),
            slices=self._slice_readings(scan),
            skipped=skipped,
            notes=[*study.notes, *([TURNED.format(TURNS[scan.turns])] if scan.turns else [])],
            meaning=evidence.meaning,
            small_print=SCOPE,
        )

    def _key_slices(self, scan: Scan, counted: study_model.Counted) -> list[KeySlice]:
        """The middle slice of each key slab."""
        features, slices = counted.features, scan.slices
        starts = np.cumsum([0, *(len(slab.slices) for slab in scan.slabs)])

        def key_slice(place: int) -> KeySlice:
            slab, score = counted.places[place], features.scores[place]
            index = int(starts[slab] + starts[slab + 1] - 1) // 2
            return key_slices.key_slice(index, slices[index].grey(), score.activation, score.box)

        places = key_slices.key_places(features.probabilities[:, features.positive], features.parts)
        return list(self.scorer.pool.map(key_slice, places))

    def _slice_readings(self, scan: Scan) -> list[SliceReading]:
        manifest, readings = self.scorer.classifier.manifest, list[SliceReading]()
        for slab in scan.slabs:
            shared = SliceReading(0, "", scored=False)
            if score := slab.score:
                named, informative = self._named(score.probabilities), study_model.informative(score, manifest)
                shared = SliceReading(
                    0, "", True, None, named, informative, score.masks.percent, score.masks.outlines()
                )
            for item in slab.slices:
                position = None if item.position is None else round(item.position, 2)
                readings.append(replace(shared, index=len(readings), file=item.file, position_mm=position))
        return readings

    def _named(self, probabilities: Array) -> Probabilities:
        pairs = zip(self.scorer.classifier.manifest.classes, probabilities, strict=True)
        return {name: round(float(probability), 4) for name, probability in pairs}
