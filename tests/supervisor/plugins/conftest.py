import asyncio
import shutil

import pytest

from support.http import LoopbackServer
from support.packages import Key, crashed_upgrades
from support.tls import self_signed


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture(scope="session")
def key():
    return Key()


@pytest.fixture(scope="session")
def crashed_homes(tmp_path_factory, key):
    folder = tmp_path_factory.mktemp("crashed")
    asyncio.run(crashed_upgrades(folder, key))
    return folder


@pytest.fixture
def crash(crashed_homes, home, key):
    """Make `home` one that died in the middle of an upgrade, in the state given."""

    def lay_out(state):
        shutil.copytree(crashed_homes / state, home)
        (home / "hookrun.toml").write_text(f"packages.trusted_keys = ['''{key.public}''']")

    return lay_out


@pytest.fixture
def server(tmp_path):
    """HTTPS on loopback, trusted by the file `server.ca_file`."""
    context, ca_file = self_signed(tmp_path)
    with LoopbackServer(tls=context) as server:
        server.ca_file = ca_file
        yield server
