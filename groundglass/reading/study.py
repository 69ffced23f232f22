"""Read one study: choose its series, score it, and put the reading together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from groundglass.arrays import Array
from groundglass.errors import Reason, Refusal
from groundglass.imaging.studies import Series, Skipped, Study
from groundglass.models import consensus
from groundglass.reading import evidence, extent, study_rule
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
from groundglass.reading.scoring import Score, Scorer, Seen, Watch
from groundglass.reading.verdicts import MARKED_OPACITY_PERCENT, SCOPE, Findings, Rule

OTHER_SERIES = "Another axial series was read. This one can be chosen instead."


@dataclass(frozen=True)
class Examined:
    """A result with what it was made from. The slices can be loaded only while the upload's spool is open."""

    result: Result
    study: Study | None = None
    seen: Sequence[Seen] = ()


@dataclass(frozen=True)
class StudyReader:
    scorer: Scorer
    rule: Rule
    watch: Watch | None

    def read(self, study: Study, candidates: tuple[Series, ...]) -> Examined:
        """The first candidate with lung in it is read: headers often name the wrong part of the body."""
        failed: dict[int, Skipped] = {}
        for series in candidates:
            try:
                seen, unreadable = self.scorer.series(series, self.watch)
                others = [
                    failed.get(id(other)) or other.passed_over("other-series", OTHER_SERIES)
                    for other in study.series
                    if other is not series
                ]
                skipped = [*unreadable, *series.skipped, *study.skipped, *others]
                return Examined(self._reading(study, series, seen, skipped), study, seen)
            except Refusal as refusal:
                failed[id(series)] = series.passed_over(refusal.reason.value, refusal.message)
        causes = (*failed.values(), *study.skipped)
        listed = causes if len(causes) > 1 else ()
        refused = Refused(source=study.source, reason=causes[0].reason, message=causes[0].message, skipped=listed)
        return Examined(refused, study)

    def _reading(self, study: Study, series: Series, seen: list[Seen], skipped: list[Skipped]) -> Reading:
        manifest = self.scorer.classifier.manifest
        counted = {i: item.score for i, item in enumerate(seen) if item.score and self._informative(item.score)}
        if not counted:
            raise Refusal(Reason.NON_INFORMATIVE)
        indices, scores = list(counted), list(counted.values())
        lung_shares = np.array([item.lung_share for item in seen])
        weights = study_rule.slice_weights(extent.thicknesses(seen), lung_shares)[indices]
        by_slice = np.array([score.probabilities for score in scores])
        positive = by_slice[:, manifest.positive_index]
        opinions = np.array([score.members for score in scores])
        probabilities, members = study_rule.joined(manifest, by_slice, opinions, weights)
        keys = [indices[place] for place in study_rule.key_places(positive * weights)]

        involvement = extent.involvement_of(seen, series.oriented)
        # One consolidated lobe is marked, though it is little of both lungs: judge by the worst fifth.
        opaque = np.array([score.evidence.percent for score in scores])
        worst = study_rule.contributions(opaque, weights, (0, 0.2)) @ opaque
        marked = bool(max(worst, involvement["both"].percent) >= MARKED_OPACITY_PERCENT)
        findings = Findings(manifest, probabilities, members, extent.coverage_of(seen), marked)
        decision = findings.decide(self.rule)
        votes = consensus.heaviest(members, manifest.positive_index)

        def key_slice(index: int) -> KeySlice:
            return evidence.key_slice(index, seen[index].slice.load(), counted[index].activation, counted[index].box)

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
            operating_points=[findings.decide(point) for point in manifest.operating_points],
            marked_opacity=marked,
            involvement_percent=involvement["both"].percent,
            involvement=involvement,
            coverage=findings.coverage,
            patient=study.patient,
            series=SeriesRead(series.description, series.oriented, series.uid, series.number),
            members=[
                MemberReading(member.name, round(member.weight, 4), self._named(opinion), manifest.classes[vote])
                for member, opinion, vote in zip(manifest.members, members, votes, strict=True)
            ],
            key_slices=list(self.scorer.pool.map(key_slice, keys)),
            slices=[self._slice_reading(index, item) for index, item in enumerate(seen)],
            skipped=skipped,
            notes=list(study.notes),
            meaning=findings.meaning,
            small_print=SCOPE,
        )

    def _slice_reading(self, index: int, seen: Seen) -> SliceReading:
        file, score = seen.slice.file, seen.score
        position = None if seen.slice.position is None else round(seen.slice.position, 2)
        if score is None:
            return SliceReading(index, file, False, position)
        named, found = self._named(score.probabilities), score.evidence
        return SliceReading(index, file, True, position, named, self._informative(score), found.percent, found.outlines)

    def _informative(self, score: Score) -> bool:
        manifest = self.scorer.classifier.manifest
        winner = consensus.heaviest(score.probabilities, manifest.positive_index)
        return manifest.classes[int(winner)] != manifest.non_informative

    def _named(self, probabilities: Array) -> Probabilities:
        pairs = zip(self.scorer.classifier.manifest.classes, probabilities, strict=True)
        return {name: round(float(probability), 4) for name, probability in pairs}
