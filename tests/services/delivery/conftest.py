import pytest
from sqlalchemy import update

from lobewise_services.delivery.courier import deliver_due
from lobewise_services.store.tables import Delivery, now
from tests.support.stores import (
    QUIET_S,
    age,
    changed,
    new_series,
    receive,
    reissued,
    reported,
    rows,
)


class Sending:
    """One reported study, and one destination."""

    def __init__(self, store, patient_id="1,2|3") -> None:
        self.store = store
        self.series = new_series(
            PatientID=patient_id, IssuerOfPatientID="North", AccessionNumber="A1"
        )
        self.uid = reported(store, self.series, forms=True)
        age(store, self.uid, QUIET_S)

    def deliver(self) -> Delivery:
        """Try whatever is pending now, and return the latest delivery."""
        with self.store.write() as session:
            session.execute(update(Delivery).values(due_at=now()))
        deliver_due(self.store, self.store.settings.destinations[0])
        return rows(self.store, Delivery, self.uid)[-1]

    def correct(self, **attributes) -> None:
        """As a PACS does: the same images again, with new details."""
        self.series = changed(self.series, **attributes)
        receive(self.store, self.series)
        reissued(self.store, self.uid)
        age(self.store, self.uid, QUIET_S)


@pytest.fixture
def sending(make_store):
    return lambda destination, *more: Sending(make_store(destinations=[destination]), *more)
