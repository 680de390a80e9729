"""Real archives, and a store with a listener that they know."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from lobewise_services.intake.listener import listening
from lobewise_services.store import heartbeats
from tests.support.environment import free_port
from tests.support.servers import Dcmqrscp, Orthanc, dicomweb_plugin


@pytest.fixture(scope="module")
def our_port() -> int:
    return free_port()


@pytest.fixture(scope="module")
def running_orthanc(our_port):
    known = {"lobewise": ["LOBEWISE", "127.0.0.1", our_port]}
    with Orthanc(
        DicomModalities=known, Plugins=[dicomweb_plugin()], OverwriteInstances=True
    ) as server:
        yield server


@pytest.fixture
def orthanc(running_orthanc):
    yield running_orthanc
    for patient in running_orthanc.http.get("/patients").json():
        running_orthanc.http.delete(f"/patients/{patient}")


@pytest.fixture
def connect(request, make_store, our_port):
    """Takes a way such as "orthanc-move". Keywords are settings, and `source` the source's."""
    with ExitStack() as running:

        def make(way: str, source=None, **settings):
            kind, retrieve = way.split("-")
            if kind == "dcmtk":
                archive = running.enter_context(Dcmqrscp(our_port))
            else:
                archive = request.getfixturevalue("orthanc")
            entry = {"kind": "dicom", "ae_title": archive.ae_title, "retrieve": retrieve}
            entry |= {"host": "127.0.0.1", "port": archive.port}
            if retrieve == "web":
                entry = {"kind": "dicomweb", "url": f"{archive.http.base_url}/dicom-web"}
            sources = [{"name": "archive", **entry, **(source or {})}]
            store = make_store(dicom_port=our_port, sources=sources, **settings)
            running.enter_context(listening(store))
            heartbeats.beat(store, "listener", "listener")
            return SimpleNamespace(archive=archive, store=store, source=store.settings.sources[0])

        yield make
