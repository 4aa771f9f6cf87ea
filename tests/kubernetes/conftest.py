import pytest

from support.kubernetes import EXAMPLE, Namespace, control_plane


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("control-plane")) as started:
        yield started


@pytest.fixture
def kube(plane):
    """A namespace with the example's accounts and its empty ConfigMap."""
    made = Namespace(plane)
    made.kubectl("apply", "--filename", EXAMPLE / "base/accounts.yaml")
    yield made
    made.api.close()
