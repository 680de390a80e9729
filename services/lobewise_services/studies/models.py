"""Which diagnostic models a site has, and which of them score its reports.

It is read from the database for each new version, so a release needs no restart.
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from sqlalchemy import select
from sqlalchemy.orm import Session

from lobewise.diagnosis.loading import DiagnosisModels
from lobewise.diagnosis.model_file import ModelFile
from lobewise.diagnosis.trial import judge
from lobewise.report.model import Report
from lobewise.report.scores import SCORE_TITLES, Standing, Validation
from lobewise_services.store.tables import Fit, FittedModel, Release

FALLS_SHORT = "Its later record at this site falls short, so treat it with caution."


class Origin(StrEnum):
    REFERENCE = "reference"
    PUBLISHED = "published"
    INSTALLED = "installed"
    FITTED = "fitted"


_ORIGINS = {
    Standing.TRIAL: Origin.REFERENCE,
    Standing.CONFIRMED: Origin.PUBLISHED,
    Standing.INSTALLED: Origin.INSTALLED,
}


@dataclass(frozen=True)
class SiteModel:
    name: str
    digest: str
    file: ModelFile
    origin: Origin
    standing: Standing
    fit_id: int | None = None
    release: Release | None = None

    @property
    def id(self) -> str:
        return f"{self.name}-{self.digest}"


def site_models(session: Session, base: DiagnosisModels, site: str) -> list[SiteModel]:
    """By score, and for each score first the one that reports hold.

    That is the released one, else the site's own file, else the newest fit, else the shipped one.
    """
    releases = {
        (release.name, release.digest): release
        for release in session.scalars(select(Release).filter_by(site=site))
    }
    found = [
        (name, base.versions[name], file, _ORIGINS[base.standing(name)], None)
        for name, file in base.files.items()
    ] + [
        (row.name, row.digest, _parsed(row.body), Origin.FITTED, row.fit_id)
        for row in session.scalars(select(FittedModel).join(Fit).where(Fit.site == site))
    ]
    models = []
    for name, digest, file, origin, fit_id in found:
        standing = Standing.TRIAL if origin is Origin.FITTED else base.standing(name)
        release = releases.get((name, digest)) if standing is Standing.TRIAL else None
        standing = Standing.RELEASED if release else standing
        models.append(SiteModel(name, digest, file, origin, standing, fit_id, release))

    def precedence(model: SiteModel) -> tuple[int, bool, bool, int]:
        place = list(SCORE_TITLES).index(model.name)
        return place, not model.release, model.origin is not Origin.INSTALLED, -(model.fit_id or 0)

    return sorted(models, key=precedence)


def in_reports(models: list[SiteModel]) -> dict[str, SiteModel]:
    return {model.name: model for model in reversed(models)}


def models_in_use(session: Session, base: DiagnosisModels, site: str) -> DiagnosisModels:
    """What scores this site's next report version."""
    used = dict(reversed(in_reports(site_models(session, base, site)).items()))
    return DiagnosisModels(
        {name: _as_reported(model) for name, model in used.items()},
        {name: model.digest for name, model in used.items()},
        {name: model.standing for name, model in used.items()},
    )


def quotes_withdrawn(report: Report, models: DiagnosisModels) -> bool:
    """Whether a report gives the score of a model whose release has since ended."""
    return any(
        models.standing(name) is not Standing.RELEASED
        or models.versions[name] != report.provenance.diagnosis_models.get(name)
        for name, score in report.scores.items()
        if score.standing is Standing.RELEASED
    )


def without_withdrawn(session: Session, site: str, report: Report) -> Report:
    """The report with each score back on trial whose model's release has since ended."""
    digests = report.provenance.diagnosis_models
    releases = session.scalars(select(Release).filter_by(site=site))
    released = {each.name for each in releases if each.digest == digests.get(each.name)}
    on_trial = {
        name: judge(score, Standing.TRIAL, ())
        for name, score in report.scores.items()
        if score.standing is Standing.RELEASED and name not in released
    }
    return report.model_copy(update={"scores": report.scores.model_copy(update=on_trial)})


def _as_reported(model: SiteModel) -> ModelFile:
    """A released model stands beside the record that it was released on."""
    if model.release is None:
        return model.file
    validation = Validation.model_validate(model.release.validation)
    if model.release.shortfall:
        validation = validation.model_copy(update={"notes": (*validation.notes, FALLS_SHORT)})
    return model.file.model_copy(update={"validation": validation})


@lru_cache(maxsize=256)
def _parsed(body: str) -> ModelFile:
    return ModelFile.model_validate_json(body)
