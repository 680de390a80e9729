"""Real processes under faults, embedded and scaled out. No test steps in to help a study."""

import resource
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from pydicom.uid import generate_uid

from lobewise.phantom.series import make_datasets
from tests.support.dicom import phantom
from tests.support.environment import wait_until
from tests.support.peers import Pacs, associate, send
from tests.support.servers import Postgres, Redis, is_listening
from tests.support.service import ROLES, Service


@pytest.fixture(scope="module", params=["embedded", "scaled"])
def service(request, tmp_path_factory):
    with ExitStack() as stack:
        pacs = stack.enter_context(Pacs())
        settings = {"destinations": [pacs.destination()], "delivery_backoff_s": 0.2, "quiet_s": 4}
        commands, redis, postgres = ("serve",), None, None
        if request.param == "scaled":
            commands = (*ROLES, "worker")
            redis, postgres = stack.enter_context(Redis()), stack.enter_context(Postgres())
            settings |= {"broker_url": redis.url, "database_url": postgres.url()}
        running = Service(tmp_path_factory.mktemp(request.param), commands, **settings)
        running.pacs, running.redis, running.postgres = pacs, redis, postgres
        yield stack.enter_context(running)


scaled_only = pytest.mark.parametrize("service", ["scaled"], indirect=True)


def new_study():
    """Clear lungs, which spare these tests the radiomics."""
    slices = make_datasets(phantom(burden=0).volume, StudyInstanceUID=generate_uid())
    return slices[0].StudyInstanceUID, slices


def send_all(service, slices) -> None:
    assert send(service.dicom_port, slices) == [0] * len(slices)


def assert_one_whole_report(service, uid, slices) -> None:
    report = service.report(uid)
    assert (report["version"], report["series"]["slice_count"]) == (1, len(slices))
    # A few slices followed by a long silence are rightly skipped, until the rest reopen the study.
    outcomes = [change["status"] for change in service.changes(uid)]
    assert [outcome for outcome in outcomes if outcome != "skipped"] == ["reported"]


def assert_delivered(service, uid) -> None:
    wait_until(lambda: [d["state"] for d in service.study(uid)["deliveries"]] == ["delivered"])
    assert service.pacs.modalities(uid) == ["SEG", "SR", "DOC"]


def attempts(service, uid) -> list[str]:
    """The worker of each attempt."""
    return [event["actor"] for event in service.study(uid)["events"] if event["kind"] == "running"]


def have_ended(processes) -> bool:
    def ended(process) -> bool:
        try:
            return process.status() == psutil.STATUS_ZOMBIE or not process.is_running()
        except psutil.NoSuchProcess:
            return True

    return all(map(ended, processes))


@contextmanager
def disk_full(service):
    """With no room under its file size limit, every write that a process makes fails."""
    processes, unlimited = service.family(), resource.RLIM_INFINITY
    for process in processes:
        process.rlimit(resource.RLIMIT_FSIZE, (0, unlimited))
    try:
        yield
    finally:
        for process in service.family():
            process.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))


def test_killing_the_listener_the_scheduler_and_the_worker_loses_nothing(service):
    uid, slices = new_study()
    association = associate(service.dicom_port, slices)
    assert [association.send_c_store(each).Status for each in slices[:5]] == [0] * 5
    service.kill("listener")
    association.abort()
    wait_until(lambda: send(service.dicom_port, slices[5:6]) == [0])
    service.kill("scheduler")
    send_all(service, slices[6:])
    service.wait_for(uid, "running")
    service.kill("worker", name=attempts(service, uid)[-1])
    assert_one_whole_report(service, uid, slices)
    assert len(attempts(service, uid)) == 2


def test_a_full_disk_and_an_absent_pacs_only_delay_a_study(service):
    uid, slices = new_study()
    service.pacs.stop()
    with disk_full(service):
        assert send(service.dicom_port, slices[:2]) == [0xA700] * 2
    send_all(service, slices)
    service.wait_for(uid, "running")
    workers = service.find("worker")
    with disk_full(service):
        wait_until(lambda: sum(worker.cpu_percent(0.5) for worker in workers) < 10, 200)
    assert_one_whole_report(service, uid, slices)
    wait_until(lambda: service.study(uid)["deliveries"][0]["error"] == "no connection")
    service.pacs.start()
    assert_delivered(service, uid)


@scaled_only
def test_two_workers_share_the_work_through_restarts_of_redis_and_postgresql(service):
    def consuming() -> int:
        return sum(
            each["consuming"] for each in service.http.get("/api/v1/queue").json()["processes"]
        )

    wait_until(lambda: consuming() == 2, 200)
    service.redis.stop()
    studies = [new_study(), new_study()]
    for _, slices in studies:
        send_all(service, slices)
    for uid, _ in studies:
        service.wait_for(uid, "queued")
    wait_until(lambda: service.http.get("/readyz").status_code == 503)
    oldest = service.http.get("/metrics").text.split("\nlobewise_oldest_wait_seconds ")[1]
    assert float(oldest.split()[0]) > 0
    # Otherwise the first worker to reconnect could finish both before the other has.
    first, second = service.find("worker")
    second.suspend()
    service.redis.start()
    service.wait_for(studies[0][0], "running")
    first.suspend()
    second.resume()
    service.wait_for(studies[1][0], "running")
    service.postgres.stop()
    first.resume()
    assert send(service.dicom_port, new_study()[1][:1]) == [0xA701]
    service.redis.empty()
    service.postgres.start()
    for uid, slices in studies:
        assert_one_whole_report(service, uid, slices)
        assert_delivered(service, uid)
    assert len({attempts(service, uid)[0] for uid, _ in studies}) == 2


def test_sigterm_leaves_no_process_and_a_restart_finishes_the_work(service):
    uid, slices = new_study()
    send_all(service, slices)
    service.wait_for(uid, "running")
    family, open_association = service.family(), associate(service.dicom_port, slices)
    # uvicorn ends by raising the signal again.
    assert set(service.stop()) <= {0, -15}
    assert have_ended(family)
    assert not is_listening(service.dicom_port)
    open_association.abort()
    service.start()
    assert_one_whole_report(service, uid, slices)
    assert_delivered(service, uid)


def test_nothing_outlives_a_supervisor_that_is_killed_outright(service):
    family = service.family()
    assert len(family) > len(service.processes)
    for process in service.processes:
        process.kill()
    wait_until(lambda: have_ended(family))
