import os
import pickle
from urllib.parse import urlsplit

import pytest
from ada_url import URL
from hypothesis import given, settings
from hypothesis import strategies as st

from hookrun.protocol import limits
from hookrun.protocol.dto import Header
from hookrun.protocol.sources import (
    SourceRefused,
    admit_filename,
    admit_headers,
    admit_proxy,
    admit_uris,
    source_identity,
    target_within,
)

MAGNET = "magnet:?xt=urn:btih:" + "a" * 40 + "&dn=a%20b"


def reason(admit, *args, **keywords):
    with pytest.raises(SourceRefused) as caught:
        admit(*args, **keywords)
    return caught.value.reason


@pytest.mark.parametrize(
    ("written", "form"),
    [
        ("HTTPS://A.Test", "https://a.test/"),
        ("https://a.test:443?q", "https://a.test/?q"),
        ("http://a.test:443/A#part", "http://a.test:443/A"),
        ("https://bücher.example/é?ü", "https://xn--bcher-kva.example/%C3%A9?%C3%BC"),
        ("http://[2001:DB8:0::1]:80/", "http://[2001:db8::1]/"),
        ("http://192.0.2.1:8080//a/.b/...", None),
        ("https://a.test./%2f%7E/[1]@x?sig=a'b\\c&p=/../", None),
    ],
)
def test_the_form_that_the_engine_gets(written, form):
    assert admit_uris([written], from_hook=True) == [form or written]


@pytest.mark.parametrize(
    ("why", "uris"),
    [
        ("missingScheme", ["", "a.test/file", "//a.test/", "-o/etc/passwd"]),
        ("unsupportedProtocol", ["file:///etc/passwd", "data:,a", "sftp://a.test/"]),
        ("controlCharacter", [f"https://a.test/{c}" for c in "\0\t\r\n\x1f\x7f"]),
        ("invalidUnicode", ["https://a.test/\udcff"]),
        ("invalidPercentEncoding", ["https://a.test/%", "https://a.test/%4", "https://a.test?%zz"]),
        ("unescapedCharacter", [f"https://a.test/{c}" for c in ' <>"`{}|^']),
        ("ambiguousBackslash", ["https://a.test\\@b.test/", "https://a.test/a\\b", "https:\\\\a"]),
        ("credentialsInUrl", ["https://u:p@a.test/", "https://@a.test/", "ftp://u@a.test/"]),
        ("invalidHost", ["https://", "https://:80/", "https://[::1/", "https://1.2.3.4.5/"]),
        ("invalidHost", ["https://a｛b.test/", "https://a／b.test/", "https://[::1]x/"]),
        (
            "invalidPort",
            [f"https://a.test:{port}/" for port in ("", "0", "65536", "x", "8:8", "٨")],
        ),
        ("ambiguousStructure", ["https:a.test", "https:/a.test", "https:///a.test", "http://a/?"]),
        ("ambiguousStructure", [f"https://a.test/{p}" for p in (".", "a/../b", "%2e%2E?q", "./a")]),
        ("ambiguousStructure", [f"http://{h}/" for h in ("127.1", "0x7f.0.0.1", "2130706433")]),
        ("ambiguousStructure", [f"http://{h}/" for h in ("010.0.0.1", "１.1.1.1", "%61.test")]),
        ("ambiguousStructure", ["magnet:", "magnet:?dn=a", "magnet://a?xt=b"]),
    ],
)
def test_refused_urls(why, uris):
    for uri in uris:
        assert reason(admit_uris, [uri], from_hook=False) == why, uri


@pytest.mark.parametrize("uri", ["ftp://a.test/file", MAGNET])
def test_only_a_user_may_leave_http(uri):
    assert admit_uris([uri], from_hook=False) == [uri]
    assert reason(admit_uris, [uri], from_hook=True) == "unsupportedProtocol"


def test_the_count_and_length_of_urls():
    longest = "https://a.test/".ljust(limits.URL_BYTES, "a")
    assert admit_uris([longest] * limits.URLS, from_hook=True) == [longest] * limits.URLS
    assert reason(admit_uris, [], from_hook=True) == "noSources"
    assert reason(admit_uris, [longest] * (limits.URLS + 1), from_hook=True) == "tooManySources"
    assert reason(admit_uris, [longest + "#"], from_hook=True) == "urlTooLong"
    assert reason(admit_uris, [longest[:-5] + "é"], from_hook=True) == "urlTooLong"


def test_a_host_is_no_longer_than_dns_allows():
    assert admit_uris([f"https://{'a' * 253}./"], from_hook=True)
    assert reason(admit_uris, [f"https://{'a' * 254}./"], from_hook=True) == "invalidHost"


def test_a_refusal_names_the_entry_and_quotes_no_secret():
    with pytest.raises(SourceRefused, match=r"^`uris\[1\]` holds credentials") as caught:
        admit_uris(["https://a.test/", "https://u:hunter2@a.test/"], from_hook=False)
    assert "hunter2" not in repr(caught.value)
    assert pickle.loads(pickle.dumps(caught.value)).reason == "credentialsInUrl"


@settings(max_examples=300)
@given(
    st.sampled_from(["a.test", "É.test", "1.2.3.4", "[::1]", "a.test:81"]),
    st.lists(st.sampled_from([*"///.\\@:?#1é", "%2e", "%41"]), max_size=6),
)
def test_two_parsers_read_an_admitted_url_alike(host, pieces):
    try:
        [form] = admit_uris([f"http://{host}{''.join(pieces)}"], from_hook=True)
    except SourceRefused:
        return
    assert admit_uris([form], from_hook=True) == [form]
    whatwg, classic = URL(form), urlsplit(form)
    assert whatwg.href == form
    assert (whatwg.host, whatwg.pathname) == (classic.netloc, classic.path)


@pytest.mark.parametrize(
    ("written", "form"),
    [
        ("", ""),
        ("proxy.test:8080", "http://proxy.test:8080"),
        ("HTTPS://Proxy.Test/", "https://proxy.test"),
        ("http://u:p%40ss@[::1]:80", "http://u:p%40ss@[::1]:80"),
    ],
)
def test_admitted_proxies(written, form):
    assert admit_proxy(written) == admit_proxy(form) == form


@pytest.mark.parametrize(
    "proxy",
    [
        *("socks5://a:1080", "ftp://a", "http://", "http://a:0", "http://a:65536", "http:a"),
        *("http://a/path", "http://a?q", "http://a#f", "http://a b", " a", "http://a\\b", "a\n"),
        *("http://u:%0a@a", "http://u:%ff@a", "http://u:%@a", "http://u@b@a", "u:\udcff@a"),
        pytest.param("u" * limits.URL_BYTES + "@a", id="long"),
    ],
)
def test_refused_proxies(proxy):
    assert reason(admit_proxy, proxy) == "invalidProxy"


def test_headers_cannot_smuggle_other_headers():
    admit_headers([Header("X-Token_1", "a\tb é"), Header("Cookie", "")])
    names = [Header(name, "v") for name in ("A B", "A:", "A\n", "É")]
    values = [Header("A", value) for value in ("a\rB: c", "a\nb", "a\0")]
    for header in names + values:
        assert reason(admit_headers, [header]) == "invalidHeader"
    assert reason(admit_headers, [Header("A", "b")] * (limits.HEADERS + 1)) == "invalidHeader"


def test_a_filename_is_a_bare_visible_name():
    for name in ("a.b", "-a", "名 前", os.fsdecode(b"\xff"), "a" * limits.PATH_BYTES):
        admit_filename(name)
    for name in ("", ".", "..", ".a", "a/b", "a\\b", "a\n", "a\x9b", "a" * limits.PATH_BYTES + "a"):
        assert reason(admit_filename, name) == "invalidFilename"


@pytest.mark.parametrize(
    ("save_dir", "file_path", "target"),
    [
        ("/dl", "a", "/dl/a"),
        ("/dl/", "sub/./../..a", "/dl/..a"),
        ("/dl", "//dl//sub/a", "/dl/sub/a"),
        ("/", "a", "/a"),
        ("/dl\udcff", "/dl\ufffd/a", "/dl\udcff/a"),
    ],
)
def test_targets_inside_the_save_folder(save_dir, file_path, target):
    assert target_within(save_dir, file_path) == target


@pytest.mark.parametrize("path", ["", ".", "/dl", "/dl/", "..", "a/../../b", "/dl2/a", "/etc/a"])
def test_targets_outside_the_save_folder(path):
    assert reason(target_within, "/dl", path) == "outsideSaveDir"


def test_targets_that_no_filesystem_takes():
    longest = "/dl/".ljust(limits.PATH_BYTES, "a")
    assert target_within("/dl", longest) == longest
    assert reason(target_within, "/dl", longest + "a") == "invalidPath"
    assert reason(target_within, "/dl", "a\0") == "invalidPath"


@pytest.mark.parametrize(
    ("task_type", "source_url", "info_hash", "identity"),
    [
        ("http", "https://a.test/a", None, "https://a.test/a"),
        ("http", "", None, "urn:hookrun:task:Pz8_Pw"),
        ("bt", "/secret.torrent", "AB" * 20, "urn:btih:" + "ab" * 20),
        ("magnet", MAGNET, "A2" * 16, "urn:btih:" + "a2" * 16),
        ("magnet", MAGNET, None, "urn:motrix:bt:Pz8_Pw"),
        ("metalink", MAGNET, "a" * 40, "urn:btih:" + "a" * 40),
        ("bt", None, "a" * 40 + "&tr=secret", "urn:motrix:bt:Pz8_Pw"),
    ],
)
def test_source_identity(task_type, source_url, info_hash, identity):
    assert source_identity(task_type, "????", source_url, info_hash) == identity
