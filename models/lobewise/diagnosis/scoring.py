"""Turn a study's signs, clinical values and features into its scores."""

from collections.abc import Mapping
from math import exp, isfinite
from typing import Any

from lobewise.diagnosis.loading import DiagnosisModels
from lobewise.diagnosis.model_file import ModelFile
from lobewise.diagnosis.predict import Prediction, logit, predict, shifted
from lobewise.errors import DeclinedError
from lobewise.report.scores import Score, Scores
from lobewise.report.signs import SIGNS, Sign, SignSource, Value, inline_label, settle

ADULT_YEARS = 18


def score(
    signs: Mapping[str, Sign],
    clinical: Mapping[str, Value],
    features: Mapping[str, float] | None,
    models: DiagnosisModels,
    prevalence: float | None = None,
) -> Scores:
    """Apply every model. `features` is empty for a scan with no lesion, and None with no scan."""
    if prevalence is not None and not 0 < prevalence < 1:
        raise DeclinedError("The prevalence must lie between 0 and 1, such as 0.1 for 10%.")
    age = clinical.get("age")
    if isinstance(age, int | float) and age < ADULT_YEARS:
        return withhold(models, f"The scores are for adults; the patient is under {ADULT_YEARS}.")
    firm = {SignSource.MEASURED, SignSource.CONFIRMED}
    scores = {}
    for name, model in models.files.items():
        trusted = firm | {SignSource.SUGGESTED} if model.accepts_suggested else firm
        values = settle(
            {**clinical, **{n: s.value for n, s in signs.items() if s.source in trusted}}
        )
        # A triage model was fitted on all suspected cases, so it applies to clear lungs too and
        # depends on the prevalence. The others choose between two pneumonias.
        if model.triage:
            scores[name] = _apply(model, values, features, prevalence or model.cohort.prevalence)
        elif _says_no_lesion(values) if features is None else not features:
            scores[name] = _null(model, "No lesion was found, so there is nothing to classify.")
        elif not model.features and not values.keys() & model.inputs.keys():
            names = ", ".join(model.inputs)
            scores[name] = _null(model, f"None of this model's inputs is known: {names}.")
        else:
            scores[name] = _apply(model, values, features, None)
    return _complete(scores, "No model is installed for this score.")


def _says_no_lesion(values: Mapping[str, Value]) -> bool:
    neither = values.get("ground_glass") is False and values.get("consolidation") is False
    return neither or "none" in values.values()


def withhold(models: DiagnosisModels, reason: str) -> Scores:
    """Every score null, for one reason."""
    return _complete({name: _null(model, reason) for name, model in models.files.items()}, reason)


def _complete(scores: dict[str, Score], reason: str) -> Scores:
    required = [name for name, field in Scores.model_fields.items() if field.is_required()]
    return Scores(**(dict.fromkeys(required, Score(reason=reason)) | scores))


def _grounds(model: ModelFile) -> dict[str, Any]:
    cohort, classes = model.cohort, model.classes
    counts = f"{cohort.positives} {classes.positive}, {cohort.negatives} {classes.negative}"
    return {
        "classes": classes,
        "cohort": f"{cohort.name} ({counts})",
        "validation": model.validation,
        "reference": model.reference,
        "signs_used": tuple(name for name in model.inputs if name in SIGNS),
    }


def _null(model: ModelFile, reason: str) -> Score:
    return Score(reason=reason, **_grounds(model))


def _apply(
    model: ModelFile,
    known: Mapping[str, Value],
    features: Mapping[str, float] | None,
    prevalence: float | None,
) -> Score:
    values = {name: known[name] for name in model.options if name in known}
    notes = []
    if model.features:
        if features is None:
            return _null(model, "This score needs the features of a scan.")
        if absent := [name for name in model.features if name not in features]:
            return _null(model, f"This study lacks features that the model needs: {absent[0]}.")
        undefined = [name for name in model.features if not isfinite(features[name])]
        medians = {name: model.inputs[name].median for name in undefined}
        if None in medians.values() or 2 * len(undefined) > len(model.features):
            return _null(model, f"The lesion is too small or uniform to give {undefined[0]}.")
        if undefined:
            notes.append(f"The cohort's median stands in for {', '.join(undefined)}.")
        values |= {name: features[name] for name in model.features} | medians

    shift = logit(prevalence) - logit(model.cohort.prevalence) if prevalence else 0
    prediction = predict(model, values, shift)
    cutoff = None if model.reference or model.cutoff is None else shifted(model.cutoff, shift)
    unknown = tuple(name for name in model.inputs if name not in values)
    far = tuple(
        name
        for name, value in values.items()
        if isinstance(value, int | float) and model.inputs[name].is_far(value)
    )
    if prevalence:
        fitted = f"; the model was fitted at {model.cohort.prevalence:.0%}" if shift else ""
        notes.append(f"Assumes a prevalence of {100 * prevalence:.2g}%{fitted}.")
    if not values:
        notes.append("No input is known: this is the cohort's average, and not about this patient.")
    elif unknown:
        labels = "; ".join(inline_label(name) for name in unknown)
        notes.append(f"Unconfirmed, and so weighted by their frequency in the cohort: {labels}.")
    if far:
        notes.append(
            f"This case lies far outside the fitted range in {len(far)} of {len(values)} inputs,"
            " so the probability is unreliable and there is no verdict."
        )
    return Score(
        probability=prediction.probability,
        radscore=prediction.radscore,
        range=(prediction.low, prediction.high) if unknown or not model.features else None,
        unknown=unknown,
        ask_next=prediction.ask_next,
        prevalence=prevalence,
        likelihood_ratio=None if unknown else _likelihood_ratio(prediction, prevalence),
        terms=prediction.terms,
        path=prediction.path,
        cutoff=cutoff,
        verdict=None if far or cutoff is None else _verdict(model, prediction, cutoff),
        outside_range=far,
        notes=tuple(notes),
        **_grounds(model),
    )


def _likelihood_ratio(prediction: Prediction, prevalence: float | None) -> float | None:
    """The odds after the findings over the odds before them, which no prevalence changes."""
    if prevalence is None or not 0 < prediction.probability < 1:
        return None
    return exp(logit(prediction.probability) - logit(prevalence))


def _verdict(model: ModelFile, prediction: Prediction, cutoff: float) -> str | None:
    """The diagnosis at the cut-off, unless an unknown input could still change it."""
    if prediction.low >= cutoff:
        return model.classes.positive
    return model.classes.negative if prediction.high < cutoff else None
