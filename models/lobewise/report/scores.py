"""The `scores` object of a report."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field

from lobewise.report.signs import Value


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Classes(_Frozen):
    """The two diagnoses that a model separates. Its probability is that of `positive`."""

    positive: str = Field(min_length=1, max_length=200)
    negative: str = Field(min_length=1, max_length=200)


class Check(_Frozen):
    """One measured AUC, and on what."""

    method: str
    auc: float = Field(ge=0, le=1)
    auc_interval: tuple[float, float] | None = None


class Validation(_Frozen):
    """How a model was validated. `auc` is only ever a figure that `lobewise fit` measured."""

    method: str
    auc: float | None = Field(default=None, ge=0, le=1)
    auc_interval: tuple[float, float] | None = None
    notes: tuple[str, ...] = ()
    other_checks: tuple[Check, ...] = Field(default=(), description="Harder or outside tests.")

    @property
    def worst(self) -> Check | None:
        own = [] if self.auc is None else [Check.model_validate(self, from_attributes=True)]
        return min([*own, *self.other_checks], key=lambda check: check.auc, default=None)


class Standing(StrEnum):
    """The grounds on which a model's probability reaches a clinician."""

    TRIAL = "trial"  # It has none yet.
    CONFIRMED = "needs_confirmation"  # Only once a reader has confirmed each of its inputs.
    RELEASED = "released"  # The site released it, on its record there.
    INSTALLED = "installed"  # The site installed the file itself.


class Trial(_Frozen):
    """What a model would say, while it has no grounds. Not for a clinician."""

    probability: float
    range: tuple[float, float] | None = None
    worst_validation: Check | None = None
    to_confirm: tuple[str, ...] = Field(default=(), description="Confirming these ends the trial.")


class Share(_Frozen):
    """One input's part in a logistic score.

    `log_odds` is what it adds; for an unknown input, what it adds on average. `share` is its
    fraction of all the inputs' absolute log-odds.
    """

    name: str
    label: str
    value: Value
    known: bool
    log_odds: float
    share: float


class Score(_Frozen):
    """A probability with its grounds, or no probability and the reason."""

    probability: float | None = None
    reason: str | None = None
    standing: Standing | None = None
    trial: Trial | None = Field(default=None, description="While it is set, `probability` is null.")
    classes: Classes | None = None
    cohort: str | None = None
    validation: Validation | None = None
    reference: bool = Field(default=False, description="A research score that names no diagnosis.")
    radscore: float | None = None
    range: tuple[float, float] | None = Field(
        default=None, description="The lowest and highest probability over the unknown inputs."
    )
    unknown: tuple[str, ...] = ()
    ask_next: str | None = Field(default=None, description="The answer that narrows `range` most.")
    prevalence: float | None = Field(default=None, description="What the probability assumes.")
    likelihood_ratio: float | None = Field(
        default=None, description="What the findings multiply any prior odds by."
    )
    signs_used: tuple[str, ...] = ()
    terms: tuple[Share, ...] = ()
    path: tuple[str, ...] = Field(default=(), description="A tree's questions, with the answers.")
    cutoff: float | None = None
    verdict: str | None = None
    outside_range: tuple[str, ...] = Field(
        default=(), description="Inputs far outside what the model was fitted on."
    )
    notes: tuple[str, ...] = ()

    @property
    def estimate(self) -> float | None:
        """The probability, on trial or not: for judging the model, and never for a clinician."""
        return self.trial.probability if self.trial else self.probability


class Scores(_Frozen):
    combined: Score
    signs_only: Score
    radiomics_only: Score
    texture_forest: Score
    pcr_radiological: Score
    pcr_clinical: Score
    # Schuster's trees were not published, so these exist only where a site has fitted them.
    tree_radiological: Score | None = Field(default=None, exclude_if=lambda score: score is None)
    tree_clinical: Score | None = Field(default=None, exclude_if=lambda score: score is None)

    def items(self) -> list[tuple[str, Score]]:
        """The scores that are present, by name."""
        return [(name, score) for name, score in self if score is not None]


SCORE_TITLES = {
    "combined": "Signs and Radscore",
    "signs_only": "Signs only",
    "radiomics_only": "Radiomics only",
    "texture_forest": "Texture forest",
    "pcr_radiological": "Radiological model",
    "pcr_clinical": "Clinical-radiological model",
    "tree_radiological": "Radiological tree",
    "tree_clinical": "Clinical-radiological tree",
}
