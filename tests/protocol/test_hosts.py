import json
import re
from pathlib import Path

import pytest
from ada_url import URL
from hypothesis import given, settings
from hypothesis import strategies as st

from hookrun.protocol.hosts import HostMatcher, HostPattern, Target, is_broad

CORPUS = json.loads((Path(__file__).parents[2] / "fixtures/host-patterns.json").read_bytes())


@pytest.mark.parametrize("case", CORPUS["cases"], ids=lambda case: case["rule"])
def test_corpus(case):
    matcher = HostMatcher([case["pattern"]])
    urls = case["matches"] + case["misses"]
    assert [url for url in urls if matcher.matches(Target.parse(url))] == case["matches"]


@pytest.mark.parametrize("pattern", CORPUS["invalidPatterns"])
def test_an_invalid_pattern_is_dropped_and_the_others_stand(pattern):
    assert HostPattern.parse(pattern) is None
    matcher = HostMatcher([pattern, "https://b.test/*"])
    assert not matcher.matches(Target.parse("https://a.test/"))
    assert matcher.matches(Target.parse("https://b.test/"))


def test_exact_hosts_can_index_a_matcher():
    exact = ["https://A.test./x", "*://[::0:1]/*"]
    assert HostMatcher(exact).exact_hosts == {"a.test", "[::1]"}
    assert HostMatcher([]).exact_hosts == frozenset()
    for wildcard in ("https://*.b.test/*", "http://*/x", "<all_urls>"):
        assert HostMatcher([*exact, wildcard]).exact_hosts is None


def test_broad_patterns_reach_every_host():
    assert all(map(is_broad, ["<all_urls>", "*://*/*", "http://*/*", "https://*/**"]))
    assert not any(map(is_broad, ["https://*.a.test/*", "*://a.test/*", "https://*"]))


def test_text_that_cannot_be_encoded_is_no_target():
    assert Target.parse("https://a.test/\ud800") is None


def test_a_host_far_longer_than_dns_allows_is_no_target():
    assert Target.parse(f"https://{'a' * 253}:8443/{'a' * 1000}") is not None
    assert Target.parse(f"https://{'名' * 512}/") is None


def test_many_stars_do_not_backtrack():
    matcher = HostMatcher(["https://a.test/" + "*a" * 100 + "*b*"])
    assert not matcher.matches(Target.parse("https://a.test/" + "a" * 16_000))


@settings(max_examples=300)
@given(st.text("ab/*", max_size=6), st.text("ab/", max_size=6))
def test_a_glob_means_what_its_regex_means(glob, path):
    expected = re.fullmatch(glob.replace("*", ".*"), path) is not None
    assert HostMatcher([f"http://a/{glob}"]).matches(Target.parse(f"http://a/{path}")) is expected


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"/\\@:?#.\t 1é", "a.test", "[::1]", "%2E"]), max_size=8))
def test_a_target_has_the_components_that_the_url_parser_finds(pieces):
    text = "https://" + "".join(pieces)
    target = Target.parse(text)
    if target is None:
        assert "@" in text or not URL.can_parse(text)
    else:
        url = URL(text)
        assert url.username == url.password == ""
        assert target[:3] == ("https", url.hostname.removesuffix("."), url.pathname + url.search)
