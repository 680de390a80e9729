import pytest

from lobewise.phantom.chest import make_phantom
from lobewise.segmentation.networks import load_networks


@pytest.fixture(scope="session")
def networks():
    return load_networks()


@pytest.fixture(scope="session")
def phantom():
    return make_phantom()
