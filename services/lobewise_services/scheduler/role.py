"""Run the scheduler's chores, each on its own thread so that a slow one delays no other."""

import threading
from collections.abc import Callable
from functools import partial

from lobewise.diagnosis.loading import load_diagnosis_models
from lobewise_services.broker import make_app
from lobewise_services.delivery.courier import deliver_due
from lobewise_services.delivery.queue import fail_unconfigured
from lobewise_services.fetching.priors import fetch_priors
from lobewise_services.lifecycle import beat_until, repeat
from lobewise_services.scheduler.completion import Completion
from lobewise_services.scheduler.dispatch import Dispatch, Sweeper
from lobewise_services.site_models.jobs import run_next_fit, update_records
from lobewise_services.store.database import Store
from lobewise_services.store.files import locked
from lobewise_services.studies.erasure import remove_leftovers
from lobewise_services.studies.retention import apply_retention

Chore = tuple[Callable[[], object], float]


def run_scheduler(store: Store, stop: threading.Event) -> None:
    models = load_diagnosis_models(store.settings.models_dir)
    chores: list[Chore] = [
        (Completion(store).look, 0.1),
        (Dispatch(store, make_app(store.settings, store.root)).call, 0.1),
        (Sweeper(store).sweep, 1),
        (partial(apply_retention, store), 30),
        (partial(remove_leftovers, store), 60),
        (partial(fail_unconfigured, store), 60),
        (partial(run_next_fit, store, models), 1),
        (partial(update_records, store, models), 30),
        *((partial(fetch_priors, store, each), 0.5) for each in store.settings.sources),
        *((partial(deliver_due, store, each), 0.25) for each in store.settings.destinations),
    ]
    leading = (partial(lead, store, chores, stop), 0, stop)
    threading.Thread(target=repeat, args=leading, daemon=True).start()
    beat_until(stop, store, "scheduler")


def lead(store: Store, chores: list[Chore], stop: threading.Event) -> None:
    """A second scheduler stands by until the first has gone, so that nothing is sent twice."""
    with locked(store.root / "scheduler.lock"):
        for chore, every_s in chores:
            threading.Thread(target=repeat, args=(chore, every_s, stop), daemon=True).start()
        threading.Event().wait()
