"""A site's models: their outcomes, records, fits and releases."""

from pathlib import Path as FilePath
from tempfile import TemporaryDirectory
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ValidationError
from sqlalchemy import select

from lobewise.errors import DeclinedError
from lobewise.report.scores import Classes
from lobewise_gateway.auth import Caller, Scientist
from lobewise_gateway.bodies import FlatObject, chunks, takes
from lobewise_gateway.context import Context, Shared
from lobewise_gateway.model_schemas import (
    MAX_DAYS,
    FitEntry,
    FitRequest,
    Import,
    MeaningRequest,
    ModelEntry,
    OutcomeRequest,
    Question,
    SiteModels,
)
from lobewise_gateway.parameters import MAX_ID, Text
from lobewise_gateway.problems import documented
from lobewise_services.errors import ConflictError, NotFoundError
from lobewise_services.settings import ONE_SITE
from lobewise_services.site_models import fits, outcomes, releases
from lobewise_services.site_models.dates import DateOrder
from lobewise_services.site_models.laboratory import Result, read_results
from lobewise_services.site_models.records import site_records
from lobewise_services.store.tables import Fit, Study
from lobewise_services.studies.models import in_reports

router = APIRouter(tags=["models"], responses=documented(404))

MAX_TABLE_BYTES = 16 * 2**20
SCORING_BUDGET_S = 3
REFUSALS = documented(409, 413, 422)
# The page of a fit holds its own styles and pictures, and needs nothing else.
FIT_PAGE_POLICY = (
    "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
)

ModelId = Annotated[str, Path(pattern=r"^[a-z_]{1,32}-[0-9a-f]{12}$")]
FitId = Annotated[int, Path(ge=1, le=MAX_ID)]
Body = TypeVar("Body", bound=BaseModel)


def visible_sites(shared: Context, caller: Caller) -> list[str]:
    if caller.site is not None:
        return [caller.site]
    with shared.store.read() as session:
        stored = set(session.scalars(select(Study.site).distinct()))
        stored |= set(session.scalars(select(Fit.site).distinct()))
    return sorted(stored or shared.store.settings.named_sites() or {ONE_SITE})


def one_site(shared: Shared, caller: Scientist, site: Text = None) -> str:
    """The site that a change is for. It may be left out while there is only one."""
    sites = visible_sites(shared, caller)
    if site is None and len(sites) > 1:
        raise DeclinedError(f"say which `site` is meant: {', '.join(sites)}")
    if site not in (None, *sites):
        raise NotFoundError("there is no such site")
    return site or sites[0]


Site = Annotated[str, Depends(one_site)]


def parsed(shape: type[Body], body: dict[str, Any]) -> Body:
    try:
        return shape.model_validate(body)
    except ValidationError as error:
        faults = (
            f"{' '.join(map(str, each['loc']))[:60]}: {each['msg']}" for each in error.errors()
        )
        raise DeclinedError(f"invalid {'; '.join(faults)}") from None


@router.get("/api/v1/models")
def list_models(shared: Shared, caller: Scientist, site: Text = None) -> SiteModels:
    """Everything on the Models page. Without `site`, for the first of `sites`."""
    sites = visible_sites(shared, caller)
    site = sites[0] if site is None else one_site(shared, caller, site)
    found = site_records(shared.store, shared.models, site, SCORING_BUDGET_S)
    used = in_reports([each.model for each in found.models])
    with shared.store.read() as session:
        jobs = [FitEntry.model_validate(fit) for fit in fits.fits_of(session, site)]
    return SiteModels(
        site=site,
        sites=sites,
        outcomes=found.outcomes,
        waiting=found.waiting,
        models=[ModelEntry.of(each, used[each.model.name] is each.model) for each in found.models],
        questions=[Question(classes=key, meanings=each) for key, each in found.meanings.items()],
        fits=jobs,
    )


@router.put("/api/v1/models/{model_id}/release", status_code=204, responses=documented(422))
def release_model(shared: Shared, caller: Scientist, site: Site, model_id: ModelId) -> None:
    """Let a model's probability into this site's next reports, if its record allows."""
    releases.release(shared.store, shared.models, site, model_id, caller.name)


@router.delete("/api/v1/models/{model_id}/release", status_code=204, responses=documented(409, 422))
def undo_release(shared: Shared, caller: Scientist, site: Site, model_id: ModelId) -> None:
    """Put a released model back on trial."""
    releases.undo_release(shared.store, shared.models, site, model_id, caller.name)


@router.put(
    "/api/v1/outcomes/meaning",
    status_code=204,
    responses=REFUSALS,
    openapi_extra=takes(MeaningRequest.model_json_schema()),
)
def put_meaning(shared: Shared, caller: Scientist, site: Site, body: FlatObject) -> None:
    """Say which class an outcome belongs to, for every model with these two classes."""
    asked = parsed(MeaningRequest, body)
    classes = Classes(positive=asked.positive, negative=asked.negative)
    is_positive = {"positive": True, "negative": False}.get(asked.counts_as)
    releases.choose_meaning(shared.store, site, classes, asked.outcome, is_positive, caller.name)


@router.post(
    "/api/v1/outcomes", responses=REFUSALS, openapi_extra=takes(OutcomeRequest.model_json_schema())
)
def post_outcome(shared: Shared, caller: Scientist, site: Site, body: FlatObject) -> Import:
    """Record one outcome, matched as a table's row is."""
    asked = parsed(OutcomeRequest, body)
    names = asked.accession_number or "", asked.patient_id or "", str(asked.day or "")
    result = Result(1, asked.outcome, *names, asked.day)
    (match,) = matches = outcomes.match_results(shared.store, site, [result], asked.days)
    if match.state is outcomes.State.UNMATCHED:
        raise DeclinedError(match.reason)
    if match.state is outcomes.State.DIFFERS and not asked.replace:
        raise ConflictError(f"{match.reason} It is kept unless you ask to replace it.")
    recorded = outcomes.record_matches(shared.store, matches, asked.replace, caller.name)
    return Import.of({}, matches, recorded)


@router.post(
    "/api/v1/outcomes/table",
    responses=REFUSALS,
    openapi_extra=takes({"type": "string", "format": "binary"}, "application/octet-stream"),
)
async def post_outcome_table(
    request: Request,
    shared: Shared,
    caller: Scientist,
    site: Site,
    apply: Annotated[bool, Query(description="Record the matches. Otherwise, a preview.")] = False,
    replace: Annotated[bool, Query(description="Also where a study has another.")] = False,
    days: Annotated[
        int, Query(ge=0, le=MAX_DAYS, description="From date to study.")
    ] = outcomes.USUAL_DAYS,
    column: Text = None,
    dates: DateOrder | None = None,
) -> Import:
    """Match a laboratory's CSV or xlsx table, which is the body. `column` heads its outcomes."""
    content = b"".join([chunk async for chunk in chunks(request, MAX_TABLE_BYTES)])

    def take() -> Import:
        with TemporaryDirectory(dir=shared.store.spool) as folder:
            (file := FilePath(folder, "The table")).write_bytes(content)
            table = read_results(file, column, dates)
        matches = outcomes.match_results(shared.store, site, table.results, days)
        shared.audit.changed(caller, f"matched a table of {len(matches)} outcomes", [(None, site)])
        recorded = apply and outcomes.record_matches(shared.store, matches, replace, caller.name)
        return Import.of(table.columns, matches, recorded)

    return await run_in_threadpool(take)


@router.post(
    "/api/v1/fits",
    status_code=202,
    responses=REFUSALS,
    openapi_extra=takes(FitRequest.model_json_schema()),
)
def post_fit(shared: Shared, caller: Scientist, site: Site, body: FlatObject) -> FitEntry:
    """Fit Huang's and Wu's models on this site's outcomes. They start on trial."""
    fit = Fit(site=site, actor=caller.name, **parsed(FitRequest, body).model_dump())
    return FitEntry.model_validate(fits.request_fit(shared.store, shared.models, fit))


@router.get("/api/v1/fits/{fit_id}")
def get_fit(shared: Shared, caller: Scientist, fit_id: FitId) -> FitEntry:
    """A fit's state and progress."""
    with shared.store.read() as session:
        return FitEntry.model_validate(fits.find_fit(session, fit_id, caller.site))


@router.get("/api/v1/fits/{fit_id}/report.html", response_class=HTMLResponse)
def get_fit_report(shared: Shared, caller: Scientist, fit_id: FitId) -> Response:
    """The report that `lobewise fit` would write."""
    with shared.store.read() as session:
        if (page := fits.find_fit(session, fit_id, caller.site).page) is None:
            raise NotFoundError("this fit has not finished")
    return HTMLResponse(page, headers={"content-security-policy": FIT_PAGE_POLICY})


@router.delete("/api/v1/fits/{fit_id}", status_code=204, responses=documented(409))
def discard_fit(shared: Shared, caller: Scientist, fit_id: FitId) -> None:
    """Stop a fit, or remove it with its models."""
    fits.discard_fit(shared.store, shared.models, fit_id, caller.site, caller.name)
