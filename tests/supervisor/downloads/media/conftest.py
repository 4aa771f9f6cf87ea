import pytest

from support.media import make_clip, make_long_clip


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("clips") / "clip.mkv")


@pytest.fixture(scope="session")
def long_clip(clip):
    return make_long_clip(clip, clip.with_name("long.mkv"))
