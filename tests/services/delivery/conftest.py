import pytest
from sqlalchemy import update

from lobewise.diagnosis.revision import supersede
from lobewise_services.delivery.courier import deliver_due
from lobewise_services.store.tables import Delivery, now
from lobewise_services.studies.versions import publish_revision
from tests.support.stores import QUIET_S, age, new_series, report_of, reported, rows


class Sending:
    """One reported study, and one destination."""

    def __init__(self, store) -> None:
        self.store = store
        series = new_series(PatientID="1,2|3", IssuerOfPatientID="North", AccessionNumber="A1")
        self.uid = reported(store, series, forms=True)
        age(store, self.uid, QUIET_S)

    def deliver(self) -> Delivery:
        """Try whatever is pending now, and return the latest delivery."""
        with self.store.write() as session:
            session.execute(update(Delivery).values(due_at=now()))
        deliver_due(self.store, self.store.settings.destinations[0])
        return rows(self.store, Delivery, self.uid)[-1]

    def correct(self, **details) -> None:
        old = report_of(self.store, self.uid)
        new = old.model_copy(update={"patient": old.patient.model_copy(update=details)})
        new = supersede(new, old, "corrected")
        publish_revision(self.store, self.uid, old.version, new, "corrected", "pacs")


@pytest.fixture
def sending(make_store):
    return lambda destination: Sending(make_store(destinations=[destination]))
