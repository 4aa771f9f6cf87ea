import pytest

from hookrun.protocol.manifest.engines import ffmpeg_satisfies, parse_version, satisfies
from hookrun.protocol.manifest.parse import manifest_problems
from support.manifests import encoded


@pytest.mark.parametrize(
    ("wanted", "inside", "outside"),
    [
        (">=2.0.0 <3.0.0", ["2.0.0", "2.10.0", "2.0.0-beta.22"], ["1.9.9", "3.0.0", "3.0.0-rc.1"]),
        (" >2.4.0\t<=2.4.2 ", ["2.4.1", "2.4.2"], ["2.4.0", "2.4.3"]),
        ("2.4.0", ["2.4.0", "2.4.0+7"], ["2.4.1"]),
        ("=2.4.0-beta.1", ["2.4.0"], ["2.3.9"]),
        ("^2.3.1", ["2.3.1", "2.9.0"], ["2.3.0", "3.3.1"]),
        ("^0.1.0", ["0.2.0"], ["1.0.0"]),
        ("~2.3.1", ["2.3.1", "2.3.9"], ["2.3.0", "2.4.0"]),
        ("*", ["0.0.0", "99.0.0"], []),
    ],
)
def test_ranges(wanted, inside, outside):
    for version in inside + outside:
        assert satisfies(parse_version(version), wanted) is (version in inside), version


@pytest.mark.parametrize(
    "wanted", ["", " ", "2.x", ">=2.0", ">= 2.0.0", "1.0.0 || 2.4.0", ">=9.0.0 *", "!=1.0.0"]
)
def test_ranges_that_cannot_be_read(wanted):
    assert satisfies((2, 4, 0), wanted) is None


def test_a_host_version_that_cannot_be_read_admits_nothing():
    [problem] = manifest_problems(encoded(), host_version="2.4", builtin=True)
    assert problem.code == "plugin.manifest.host_version_unparseable"


@pytest.mark.parametrize(
    ("version", "wanted", "verdict"),
    [
        ("5.1.6-0+deb12u1", ">=5.1.6", True),
        ("5.1.6-0+deb12u1", ">=5.2", False),
        ("n7.0", ">=7.0.0", True),
        ("10.0", ">=9", True),
        ("7.0", "^7.0.0", False),
        ("N-113000-gabcdef", ">=4.4", True),
        ("N-113000-gabcdef", "^4.0.0", False),
        ("2a11a6f", ">=4.4", True),
        ("N-113000-gabcdef", None, True),
    ],
)
def test_ffmpeg_minimums(version, wanted, verdict):
    assert ffmpeg_satisfies(version, wanted) is verdict
