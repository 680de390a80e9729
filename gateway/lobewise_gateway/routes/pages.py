"""The pages. Each is an empty frame that its script fills from the API."""

import re
from dataclasses import asdict
from pathlib import Path
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.templating import Jinja2Templates

from lobewise import __version__
from lobewise.diagnosis.revision import MAX_IMPRESSION_LENGTH, SEVERITY
from lobewise.forms.registry import SERVED
from lobewise.forms.wording import value_words
from lobewise.report.definitions import DEFINITIONS, SCALES
from lobewise.report.measurements import Burden, declared
from lobewise.report.model import NOTICE
from lobewise.report.segments import FLUID_SEGMENT, LESION_SEGMENTS, LOBE_SEGMENTS, Segment
from lobewise.report.signs import CLINICAL, DECIDED_BY, SIGNS, Term
from lobewise_gateway.auth import COOKIE, Caller, recognise
from lobewise_gateway.context import Context, Shared
from lobewise_gateway.model_schemas import MAX_DAYS
from lobewise_gateway.parameters import StudyUid
from lobewise_services.access import sessions
from lobewise_services.access.roles import Role
from lobewise_services.review import worklist
from lobewise_services.site_models.outcomes import USUAL_DAYS

router = APIRouter(include_in_schema=False)
templates = Jinja2Templates(Path(__file__).parents[1] / "templates")
templates.env.globals |= {"notice": NOTICE, "software_version": __version__}
templates.env.globals["measurements"] = declared(Burden)


# Who may open each page, besides an operator.
PAGE_ROLES = {
    "worklist": Role.READER,
    "study": Role.READER,
    "queue": Role.OPERATOR,
    "models": Role.SCIENTIST,
}


def _term(term: Term) -> dict[str, object]:
    labels = {choice: value_words(term.name, choice).capitalize() for choice in term.choices}
    return asdict(term) | {"choice_labels": labels, "definition": DEFINITIONS.get(term.name)}


def _segment(segment: Segment) -> dict[str, object]:
    return {"key": segment.key, "label": segment.label, "rgb": segment.rgb}


# As pairs where the order matters, since the template sorts an object's keys.
VOCABULARY = {
    "signs": [_term(term) for term in SIGNS.values() if term.name != SEVERITY],
    "clinical": [_term(term) for term in CLINICAL.values()],
    "decided_by": {flag: choice for flag, (choice, _) in DECIDED_BY.items()},
    "scales": [(name, each.title, list(each.levels.items())) for name, each in SCALES.items()],
    "impression_length": MAX_IMPRESSION_LENGTH,
    "lobes": [_segment(each) for each in LOBE_SEGMENTS],
    "findings": [_segment(each) for each in (*LESION_SEGMENTS, FLUID_SEGMENT)],
    "downloads": [(form.download, form.file) for form in SERVED.values() if form.download],
}


def session_values(request: Request, caller: Caller) -> dict[str, str]:
    return {
        "person": repr((caller.name, caller.site, ",".join(sorted(caller.roles)))),
        "csrf": sessions.csrf_token(request.cookies[COOKIE]),
    }


def own_page(address: str) -> str:
    """Where to go after signing in. A crafted link cannot send a reader elsewhere."""
    return address if re.fullmatch(r"/([a-z]+|studies/[0-9.]+)", address) else "/"


def render(request: Request, shared: Context, name: str, **values: object) -> Response:
    caller = recognise(request, shared)
    if caller is None:
        return RedirectResponse(f"/sign-in?{urlencode({'next': request.url.path})}", 303)
    if caller.roles.isdisjoint({Role.OPERATOR, PAGE_ROLES[name]}):
        return RedirectResponse("/" if Role.READER in caller.roles else "/models", 303)
    values["oidc"] = shared.store.settings.oidc
    values |= {"page": name, "caller": caller, **session_values(request, caller)}
    return templates.TemplateResponse(request, f"{name}.html", values)


@router.get("/")
def worklist_page(request: Request, shared: Shared) -> Response:
    caller = recognise(request, shared)
    with shared.store.read() as session:
        sites = worklist.sites(session) if caller and caller.site is None else []
    return render(request, shared, "worklist", sites=sites, settings=shared.store.settings)


@router.get("/studies/{study_uid}")
def study_page(request: Request, shared: Shared, study_uid: StudyUid) -> Response:
    vocabulary = VOCABULARY | {"viewer_url": shared.store.settings.viewer_url}
    return render(request, shared, "study", uid=study_uid, vocabulary=vocabulary)


@router.get("/queue")
def queue_page(request: Request, shared: Shared) -> Response:
    return render(request, shared, "queue")


@router.get("/models")
def models_page(request: Request, shared: Shared) -> Response:
    return render(request, shared, "models", usual_days=USUAL_DAYS, max_days=MAX_DAYS)
