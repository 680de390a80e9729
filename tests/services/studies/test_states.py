import ast
from itertools import product

import pytest

from lobewise_services.store.studies import find_study
from lobewise_services.store.tables import PENDING, Status
from lobewise_services.studies import leases
from lobewise_services.studies.states import TRANSITIONS, TransitionError, Trigger, advance
from tests.support.dicom import dose_report
from tests.support.environment import ROOT
from tests.support.gateway import queued
from tests.support.stores import receive, study

ENDS_OF_A_RUN = [
    trigger for (old, trigger), new in TRANSITIONS.items() if old is Status.RUNNING is not new
]


def test_every_state_leads_to_every_other():
    for start in Status:
        reached = {start}
        for _ in Status:
            reached |= {new for (old, _), new in TRANSITIONS.items() if old in reached}
        assert reached == set(Status)


def test_an_instance_is_always_welcome_and_a_settled_study_can_run_again():
    for status in Status:
        assert TRANSITIONS[status, Trigger.INSTANCE_ARRIVED] in PENDING
        assert ((status, Trigger.RERUN_REQUESTED) in TRANSITIONS) == (status not in PENDING)


def test_what_the_table_lacks_is_refused(store):
    uid = queued(store)
    with store.read() as session:
        row = find_study(session, uid)
        for status, trigger in set(product(Status, Trigger)) - TRANSITIONS.keys():
            row.status = status
            with pytest.raises(TransitionError):
                advance(session, row, trigger)
            assert row.status is status


@pytest.mark.parametrize("trigger", ENDS_OF_A_RUN)
def test_however_a_run_ends_the_lease_goes_and_an_arrival_is_taken_up(store, trigger):
    uid = queued(store)
    lease = leases.claim(store, "worker")
    receive(store, [dose_report(StudyInstanceUID=uid)])
    with store.write() as session:
        advance(session, leases.leased_study(session, lease), trigger)
    ended = study(store, uid)
    assert (ended.status, ended.lease, ended.attempts) == (Status.RECEIVING, None, 0)


def sets_a_status(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
        return node.attr == "status" and ast.unparse(node.value) != "self"
    if isinstance(node, ast.Call) and "update(Study)" in ast.unparse(node.func):
        return any(keyword.arg == "status" for keyword in node.keywords)
    return False


def test_only_the_table_sets_a_status():
    packages = ("services", "worker", "gateway", "cli")
    setters = [
        file.name
        for package in packages
        for file in (ROOT / package).rglob("*.py")
        if any(map(sets_a_status, ast.walk(ast.parse(file.read_bytes()))))
    ]
    assert setters == ["states.py"]
