"""The one way in: the page, the API, the command line and the PACS listener all read through `Reader`."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from groundglass import process
from groundglass.errors import ChoiceError, Refusal, SetupError
from groundglass.imaging.dicom import decoder_process
from groundglass.imaging.files import File, Spool
from groundglass.imaging.studies import Series, Study
from groundglass.imaging.upload import sort_upload
from groundglass.models.classifier import Classifier
from groundglass.models.runtime import MOST_AT_ONCE, choose_runtime
from groundglass.models.store import DEFAULT, Store
from groundglass.reading.lungs import LungFinder
from groundglass.reading.results import Refused, Result
from groundglass.reading.scoring import Scorer, Watch
from groundglass.reading.study import Examined, StudyReader
from groundglass.reading.verdicts import Demands, choose_rule
from groundglass.settings import Settings

log = logging.getLogger(__name__)
THREADS_A_CORE = 2
"""A thread spends much of its time waiting for a decoder or a network."""


@dataclass(frozen=True)
class Choices:
    """What a caller may choose. The API's form has these fields, and its description these texts."""

    model: str = DEFAULT
    """The name of a stored model."""
    one_study: bool = False
    """The pictures are slices of one scan."""
    series: str | None = None
    """A Series Instance UID or a Series Number."""
    operating_point: str | None = None
    """The name of one of the model's operating points."""
    threshold: float | None = None
    """Call the positive class from this probability up, and never abstain. Instead of an operating point."""


class Reader:
    """Holds loaded models and threads, so make it after any fork. Safe to share between threads."""

    def __init__(self, settings: Settings, only: str | None = None, *, guest: bool = False) -> None:
        """Loads every stored model and passes over broken ones, or loads `only` and fails if that is broken.

        A `guest` in another program's process leaves that process's settings alone.
        """
        if not guest:
            process.take_over()
        self.settings = settings
        store = Store(settings.model_store)
        self.runtime = choose_runtime(settings)
        self.classifiers: dict[str, Classifier] = {}
        self.faults: dict[str, str] = {}
        for name in store.names if only is None else [only]:
            try:
                self.classifiers[name] = Classifier(store.model(name), self.runtime)
            except SetupError as error:
                if only is not None:
                    raise
                self.faults[name] = str(error)
                log.warning("The model %s is not served. %s", name, error)
        self.finder = LungFinder(store.finder(), self.runtime)
        cores = min(settings.threads, MOST_AT_ONCE)
        self._threads = THREADS_A_CORE * cores
        self._pool = ThreadPoolExecutor(self._threads, "slices")
        decoder_process.allow(cores)

    def read(
        self, source: str, files: Iterable[File], choices: Choices, spool: Spool, watch: Watch | None = None
    ) -> Iterator[Result]:
        """One result for each study in an upload, as each is finished. `source` names an upload refused whole."""
        return (examined.result for examined in self.examine(source, files, choices, spool, watch))

    def examine(
        self,
        source: str,
        files: Iterable[File],
        choices: Choices,
        spool: Spool,
        watch: Watch | None = None,
        *,
        from_pacs: bool = False,
        undelivered: Callable[[], int] = int,
        place: int | None = None,
    ) -> Iterator[Examined]:
        """As `read`, for a caller that also needs the study and its slices.

        `undelivered` is asked once the files are in: how many images the sender has and did not hand over.
        With a `place`, only that one of the upload's studies is read, counted from 0.
        """
        study_reader = self.study_reader(choices, watch)
        try:
            studies = sort_upload(files, self.settings, spool, choices.one_study)
        except Refusal as refusal:
            yield Examined(Refused.of(source, refusal))
            return
        if place is not None and not (studies := studies[place : place + 1]):
            raise ChoiceError("The upload has no such study.")
        if choices.series and not any(_chosen(study, choices.series) for study in studies):
            raise ChoiceError("The upload has no axial series with that UID or number.")
        demands = replace(study_reader.demands, whole_chest=from_pacs, undelivered=undelivered())
        for study in studies:
            yield replace(study_reader, demands=demands).read(study, _chosen(study, choices.series) or study.series)

    def study_reader(self, choices: Choices, watch: Watch | None = None) -> StudyReader:
        """For a study that is already sorted."""
        classifier = self._classifier(choices.model)
        rule = choose_rule(classifier.manifest, choices.operating_point, choices.threshold)
        scorer = Scorer(self.finder, classifier, self._pool, self._threads, self.runtime.batch)
        return StudyReader(scorer, rule, Demands(self.settings.pacs_read_from_age), watch)

    def _classifier(self, name: str) -> Classifier:
        if name in self.faults:
            raise ChoiceError(f"The model {name!r} could not be loaded. The server's log says why.")
        if name not in self.classifiers:
            raise ChoiceError(f"There is no model named {name!r}. Choose from: {', '.join(self.classifiers)}.")
        return self.classifiers[name]


def _chosen(study: Study, wanted: str | None) -> tuple[Series, ...]:
    return tuple(series for series in study.series if wanted and wanted in (series.uid, str(series.number)))
