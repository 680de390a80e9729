"""A model is on trial until it has grounds: it runs on every study, and no clinician is sent it."""

from collections.abc import Collection, Mapping

from lobewise.report.model import Report
from lobewise.report.scores import Check, Score, Scores, Standing, Trial
from lobewise.report.signs import Sign, SignSource, Value

_REASONS = {
    Standing.TRIAL: "On trial, until this site has tested the model on its own outcomes and "
    "released it.",
    Standing.CONFIRMED: "On trial, until a reader has confirmed each of the model's inputs.",
}
# Release 0.1.0 stored no standing, so its shipped models are known by their files' digests.
_FIRST_RELEASE = {
    **dict.fromkeys(("1b173568c613", "3820b99cdb08"), Standing.CONFIRMED),
    **dict.fromkeys(
        ("df8dfb431e0c", "676796405d0f", "58e97acf9387", "5d41585c862c"), Standing.TRIAL
    ),
}
# Their lowest AUCs in that release's model card. Its reports hold only the headline ones.
_ELSEWHERE = "28 scans from other hospitals"
_FIRST_WORST = {
    "df8dfb431e0c": Check(method=_ELSEWHERE, auc=0.53, auc_interval=(0.29, 0.76)),
    "676796405d0f": Check(
        method="Refitted without the narrow window", auc=0.40, auc_interval=(0.24, 0.56)
    ),
    "58e97acf9387": Check(method=_ELSEWHERE, auc=0.59, auc_interval=(0.37, 0.82)),
    "5d41585c862c": Check(method=_ELSEWHERE, auc=0.45, auc_interval=(0.23, 0.67)),
}


def clinical_scores(report: Report, with_reasons: bool = False) -> list[tuple[str, Score]]:
    """The scores that a clinician may be sent, by name. Every form takes its scores from here.

    Each has a probability. `with_reasons` adds the site's own models that gave none.
    """
    explained = (Standing.INSTALLED, Standing.RELEASED) if with_reasons else ()
    return [
        (name, score)
        for name, score in judged_scores(report).items()
        if score.probability is not None or score.standing in explained
    ]


def judged_scores(report: Report) -> Scores:
    """A report's scores, with today's rule applied to any that were stored without a standing."""
    confirmed, judged = confirmed_inputs(report.signs, report.reader.clinical), {}
    for name, score in report.scores.items():
        if score.standing is None and (digest := report.provenance.diagnosis_models.get(name)):
            standing = _FIRST_RELEASE.get(digest, Standing.INSTALLED)
            judged[name] = judge(score, standing, confirmed, _FIRST_WORST.get(digest))
    return report.scores.model_copy(update=judged)


def confirmed_inputs(signs: Mapping[str, Sign], clinical: Mapping[str, Value]) -> set[str]:
    confirmed = {name for name, sign in signs.items() if sign.source is SignSource.CONFIRMED}
    return confirmed | {name for name, value in clinical.items() if value is not None}


def judge(
    score: Score, standing: Standing, confirmed: Collection[str], worst: Check | None = None
) -> Score:
    """Move a probability under `trial`, unless its model's standing gives it grounds."""
    asked = [term.name for term in score.terms] if standing is Standing.CONFIRMED else []
    to_confirm = tuple(name for name in asked if name not in confirmed)
    if score.probability is None or not (standing is Standing.TRIAL or to_confirm):
        return score.model_copy(update={"standing": standing})
    trial = Trial(
        probability=score.probability,
        range=score.range,
        worst_validation=worst or (score.validation.worst if score.validation else None),
        to_confirm=to_confirm,
    )
    held_back = dict.fromkeys(("probability", "range", "verdict", "likelihood_ratio"))
    return score.model_copy(
        update=held_back | {"standing": standing, "trial": trial, "reason": _REASONS[standing]}
    )
