import pytest

from support.postgres import open_store
from support.writes import CREATE_NOTES, SteppedCommits


@pytest.fixture
def effects():
    return SteppedCommits()


@pytest.fixture
def limits():
    return None


@pytest.fixture
def store(tmp_path, effects, limits):
    store = open_store(tmp_path / "home", effects=effects, limits=limits)
    store.writer.write_blocking(CREATE_NOTES)
    effects.commits = 0
    yield store
    store.close()


@pytest.fixture
def writer(store):
    return store.writer
