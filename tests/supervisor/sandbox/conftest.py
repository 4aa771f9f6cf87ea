import pytest

from hookrun.supervisor import BlockingSandbox


@pytest.fixture
def box():
    with BlockingSandbox(timeout=30) as sandbox:
        yield sandbox
