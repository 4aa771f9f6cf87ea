import pytest

from hookrun.supervisor import BlockingSupervisor


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with BlockingSupervisor(tmp_path_factory.mktemp("home")) as host:
        yield host
