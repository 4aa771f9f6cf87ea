import pytest

from hookrun.journal.store.journal import Journal
from support.writes import CREATE_NOTES, SteppedCommits


@pytest.fixture
def effects():
    return SteppedCommits()


@pytest.fixture
def limits():
    return None


@pytest.fixture
def journal(tmp_path, effects, limits):
    journal = Journal.open(tmp_path / "home", effects=effects, limits=limits)
    journal.writer.write_blocking(CREATE_NOTES)
    effects.commits = 0
    yield journal
    journal.close()


@pytest.fixture
def writer(journal):
    return journal.writer
