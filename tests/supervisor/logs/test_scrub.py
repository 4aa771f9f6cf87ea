import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookrun.protocol.dto import Header
from hookrun.supervisor.logs.credentials import is_credential, mask_text
from hookrun.supervisor.logs.scrub import EXPORT, NORMAL, TRUNCATED, VERBOSE, scrub


@pytest.mark.parametrize(
    "name",
    ["token", "sig", "Signature", "X-Amz-Credential", "apiKey", "API_KEY", "accesstoken",
     "Set-Cookie", "Proxy-Authorization", "password2", "PHPSESSID", "X-Auth", "passkey"],
)  # fmt: skip
def test_credential_names(name):
    assert is_credential(name)


@pytest.mark.parametrize("name", ["id", "export", "confirm", "author", "design", "key", "bypass"])
def test_ordinary_names(name):
    assert not is_credential(name)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("https://a.test/f?id=1&token=S&id=2", "https://a.test/f?id=1&token=[redacted]&id=2"),
        ("https://me:S@a.test/f#S", "https://a.test/f"),
        ("https://me:S@S@a.test/@name", "https://a.test/@name"),
        ("https://a.test/?%74oken=S&key=S", "https://a.test/?%74oken=[redacted]&key=[redacted]"),
        ("https://a.test/?to=https%3A%2F%2Fb%2F%3Fsig%3DS", "https://a.test/?to=[redacted]"),
        ("https://a.test/?a=1;token=S", "https://a.test/?a=[redacted]"),
        ("https://a.test/f;jsessionid=S?a=1", "https://a.test/f;jsessionid=[redacted]?a=1"),
        ("magnet:?dn=a&tr=http%3A%2F%2Ft%2F%3Fpasskey%3DS", "magnet:?dn=a&tr=[redacted]"),
        ("GET http://a/?sig=S failed: 403", "GET http://a/?sig=[redacted] failed: 403"),
        ("url=https://me:S@a.test/", "url=https://a.test/"),
        ("http://a/?x=1,http://me:S@b/", "http://a/?x=[redacted]"),
        ("user=me password=S n=1", "user=me password=[redacted] n=1"),
        ('password="S and S" n=1', "password=[redacted] n=1"),
        ('{"id":"1","token":"S\\"S"}', '{"id":"1","token":"[redacted]"}'),
        ("sent Bearer abcdefgh.ijk", "sent Bearer [redacted]"),
    ],
)
def test_masking(text, masked):
    assert mask_text(text) == masked
    assert mask_text(masked) == masked


def test_what_is_not_masked_keeps_its_bytes():
    url = "https://A.test:443/%7e/é?export=download&b=&b=%2f+x&flag&&confirm=t&token="
    assert mask_text(url) == url


def test_export_masks_every_query_value_and_omits_headers_and_bodies():
    fields = {"uris": ["http://u:p@a/f?id=7&S#x"], "in": {"headers": [["a", "b"]], "body": "x"}}
    assert scrub("at http://a/?id=7", fields, EXPORT) == (
        "at http://a/?id=[redacted]",
        {"uris": ["http://a/f?id=[redacted]&[redacted]"], "in": {}},
    )


@pytest.mark.parametrize(
    "headers",
    [
        {"Cookie": "SECRET", "Referer": "kept"},
        [("Cookie", "SECRET"), ("Referer", "kept")],
        [{"name": "Cookie", "value": "SECRET"}, {"name": "Referer", "value": "kept"}],
        [Header("Cookie", "SECRET"), Header("Referer", "kept")],
    ],
)
def test_headers_are_masked_in_every_shape(headers):
    text = json.dumps(scrub("", {"headers": headers}, NORMAL))
    assert "SECRET" not in text
    assert "kept" in text


def test_a_proxy_without_a_scheme_loses_its_credentials():
    assert scrub("", {"proxy": "me:S@p.test:3128"}, NORMAL)[1] == {"proxy": "p.test:3128"}


def test_a_body_is_dropped_and_reserved_names_are_moved():
    fields = {"body": "x", "level": "fatal", "msg": "forged", "n": 1}
    assert scrub("", fields, NORMAL)[1] == {"_level": "fatal", "_msg": "forged", "n": 1}


def test_verbose_keeps_everything():
    fields = {"token": "S", "body": "b", "url": "http://u:p@a/?sig=S#f"}
    assert scrub("token=S", fields, VERBOSE) == ("token=S", fields)


def test_strings_are_cut_one_past_the_limit():
    assert scrub("x" * 16_384, None, NORMAL)[0] == "x" * 16_384
    message, fields = scrub("x" * 16_385, {"a": "y" * 99_999}, NORMAL)
    assert len(message) == len(fields["a"]) == 16_384
    assert message.endswith(TRUNCATED)


def test_a_cut_does_not_uncover_a_password():
    assert (
        "hunter" not in scrub("x" * 16_350 + " http://me:hunter" + "2" * 50 + "@a/", {}, NORMAL)[0]
    )


def test_containers_are_cut_one_past_the_limit():
    def kept(value):
        return scrub("", {"a": value}, NORMAL)[1]["a"]

    assert kept([1] * 256) == [1] * 256
    assert kept([1] * 257) == [1] * 256 + [TRUNCATED]
    members = {str(n): n for n in range(256)}
    assert kept(members) == members
    assert kept({**members, "more": 1}) == {**members, TRUNCATED: 1}
    assert kept([[[[[[[1]]]]]]]) == [[[[[[[1]]]]]]]
    assert kept([[[[[[[[1]]]]]]]]) == [[[[[[[TRUNCATED]]]]]]]


@pytest.mark.parametrize("leaf", ["\x01" * 16_384, 1.2345678901234567e-300, []])
def test_the_largest_entry_fits_half_of_the_smallest_log(leaf):
    fields = {str(n): [[leaf] * 256] * 256 for n in range(256)}
    assert len(json.dumps(scrub("\x01" * 99_999, fields, NORMAL))) < 512 * 1024


@given(st.text(st.sampled_from('ab:/?&=@#%" \\\ud800é'), max_size=40))
def test_a_token_never_survives_whatever_precedes_it(noise):
    message, _ = scrub(f"{noise} https://a.test/f?token=SECRET", None, NORMAL)
    assert b"SECRET" not in message.encode()
