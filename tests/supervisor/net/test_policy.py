from ipaddress import ip_address

import msgspec
import pytest

from hookrun.protocol.sources import SourceRefused
from hookrun.supervisor.net.policy import NetworkPolicy, scope_of
from hookrun.supervisor.settings.network import NetworkSettings

SCOPES = {
    "public": ["1.2.3.4", "2400::1", "::ffff:1.2.3.4", "64:ff9b::1.2.3.4"],
    "private": [
        *("127.0.0.1", "0.0.0.0", "10.0.0.1", "172.16.0.1", "192.168.0.1", "100.64.0.1"),
        *("224.0.0.1", "::1", "::", "fd00::1", "fec0::1", "::10.0.0.1", "::ffff:10.0.0.1"),
        *("64:ff9b::10.0.0.1", "2002:a00:1::"),
    ],
    "link-local": ["169.254.7.7", "fe80::7", "::ffff:169.254.7.7", "64:ff9b::169.254.7.7"],
}
NAMES = {"public.test": ["1.2.3.4"], "nas.lan": ["10.0.0.1"], "mixed.test": ["1.2.3.4", "10.0.0.1"]}


async def resolver(host):
    if host not in NAMES:
        raise OSError("no such name")
    return NAMES[host]


def denying(*allow):
    return NetworkPolicy(NetworkSettings(private="deny", allow=list(allow)), resolver)


@pytest.mark.parametrize("scope", SCOPES)
def test_scopes(scope):
    assert {text: scope_of(ip_address(text)) for text in SCOPES[scope]} == dict.fromkeys(
        SCOPES[scope], scope
    )


@pytest.mark.parametrize(
    ("entry", "permitted"),
    [
        ("10.0.0.0/8", True),
        ("10.0.0.1", True),
        ("NAS.lan.", True),
        ("*.lan", True),
        ("*.nas.lan", True),
        ("10.0.0.2", False),
        ("::/0", False),
        ("lan", False),
        ("*.as.lan", False),
    ],
)
def test_exceptions(entry, permitted):
    assert denying(entry).permits("nas.lan", ip_address("::ffff:10.0.0.1")) == permitted


def test_no_exception_opens_link_local():
    assert not denying("0.0.0.0/0", "nas.lan").permits("nas.lan", ip_address("169.254.7.7"))


@pytest.mark.parametrize("host", ["nas.lan", "mixed.test", "unknown.test", "0x7f.1", "[::1]"])
async def test_a_hook_cannot_send_the_downloader_to_a_private_address(host):
    with pytest.raises(SourceRefused) as refusal:
        await denying().admit_output(f"http://{host}/file")
    assert refusal.value.reason == "privateNetwork"


async def test_hook_output_that_is_admitted():
    await denying().admit_output("http://public.test/file")
    await denying("nas.lan").admit_output("http://nas.lan/file")
    await NetworkPolicy(NetworkSettings(), resolver).admit_output("http://nas.lan/file")


@pytest.mark.parametrize(
    "table",
    [
        {"allow": ["10.0.0.300"]},
        {"allow": ["http://nas.lan"]},
        {"proxy": "socks5://proxy.test"},
        {"ca_file": "relative.pem"},
        {"private": "maybe"},
    ],
)
def test_a_bad_setting_is_named(table):
    with pytest.raises(msgspec.ValidationError, match=next(iter(table))):
        msgspec.convert(table, NetworkSettings)
