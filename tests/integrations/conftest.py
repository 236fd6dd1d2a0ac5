import pytest
from receivers import PROTOCOLS, Receiver


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param
