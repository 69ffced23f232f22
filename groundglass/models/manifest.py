"""manifest.json: all that the app needs to know about a stored model."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, StringConstraints, model_validator

PICTURE_KINDS = ("chest", "no-lung", "not-axial", "wrong-window", "not-chest-ct")
"""The lung finder's `kind` output. All but the first are refusal reasons."""
INDETERMINATE = "indeterminate"

Share = Annotated[float, Field(ge=0, le=1)]
Feature = Literal["band", "typicality", "extent", "lesions", "bilateral", "peripheral"]
"""What a study model may weigh; `reading.features` measures them."""
FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Member(Frozen):
    name: str
    weight: Share
    file: FileName | None = None
    """A classical member's skops file. A network's members are rows of its `members` output."""


class OperatingPoint(Frozen):
    """A threshold on the positive class, and how it did on validation data."""

    name: str
    threshold: Share
    sensitivity: Share
    specificity: Share
    doubt: tuple[Share, Share] | None = None
    """Probabilities strictly between these two are indeterminate."""


class Stored(Frozen):
    format: Literal[1, 2] = 2
    version: str
    description: str
    size: PositiveInt
    files: dict[FileName, str]
    """The SHA-256 of each file that is loaded."""
    network: FileName | None = None
    bfloat16: bool = False
    """Whether bfloat16 was measured to give this model's float32 results."""


class FinderManifest(Stored):
    kind: Literal["lung-finder"] = "lung-finder"
    network: FileName
    least_lung: Share
    """A slice shows lung when lung fills this share of it."""
    least_chest: Share
    """A slice is taken for a chest when its `chest` probability reaches this."""


class Manifest(Stored):
    kind: Literal["classifier"] = "classifier"
    classes: tuple[str, ...] = Field(min_length=2)
    positive: str
    non_informative: str | None = None
    crop: Literal["lungs", "none"]
    members: tuple[Member, ...] = Field(min_length=1)
    join: Literal["network", "vote"]
    """Whether the network's own `probabilities` output or the members' weighted vote counts."""
    operating_points: tuple[OperatingPoint, ...] = ()
    study_points: tuple[OperatingPoint, ...] = ()
    """The same points as measured on studies. Without them, those for a slice serve a study too."""
    default_point: str | None = None
    """With none, the most probable class wins."""
    disagreement: Share = 1
    """Members disagree when their probabilities straddle the threshold and span more than this."""
    prevalence: Share
    slab_mm: PositiveFloat | None = None
    """Thin slices are averaged into slabs about this thick. With none, each slice is scored."""
    study_band: tuple[Share, Share] = (0, 0.2)
    """Which part of the slabs, ranked from most positive, stands for the study."""
    study_weights: dict[Feature, float] = {"band": 1}
    study_offset: float = 0
    """The study's log-odds are this plus each feature times its weight."""
    study_slabs: int = Field(default=2, ge=2)
    """The study model applies in full from this many slabs up, and not at all to one."""
    trained_on: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: Any) -> Any:
        """Format 1 also named a slice count from which the lung finder changed its precision."""
        if isinstance(fields, dict) and fields.get("format") == 1:
            return {name: value for name, value in fields.items() if name != "bfloat16_finder_from"}
        return fields

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        named = {self.positive, self.non_informative or self.positive}
        loaded = {self.network} if self.network else {member.file for member in self.members}
        rules = {
            "classes must be distinct": len(set(self.classes)) == len(self.classes),
            f"no class may be named {INDETERMINATE}": INDETERMINATE not in self.classes,
            "positive and non_informative must be classes": named <= set(self.classes),
            "every file that is loaded needs a hash": loaded <= set(self.files),
            "classical members are joined by vote": bool(self.network) or self.join == "vote",
            "member weights must sum to 1": abs(sum(member.weight for member in self.members) - 1) < 1e-3,
            "default_point must be an operating point": self.default_point
            in {None, *(point.name for point in self.operating_points)},
            "study_points must have the operating points' names": [point.name for point in self.study_points]
            in ([], [point.name for point in self.operating_points]),
            "study_band must have a width": self.study_band[0] < self.study_band[1],
        }
        for rule, holds in rules.items():
            if not holds:
                raise ValueError(rule)
        return self

    @property
    def positive_index(self) -> int:
        return self.classes.index(self.positive)

    def points_for(self, slabs: int) -> tuple[OperatingPoint, ...]:
        return (self.study_points if slabs > 1 else ()) or self.operating_points
