import pytest

from support.guest import Guest


@pytest.fixture
def guest():
    guest = Guest()
    yield guest
    guest.close()
