import asyncio
import logging
import sys
from email import message_from_bytes

import pytest

from hookrun.supervisor import HookError, Supervisor
from support.http import LoopbackServer
from support.sdk import scripted
from support.tls import self_signed

SHOW = "notify.show({ title: 'Été', body: '書 <b>', icon: 'error' })"


def notifying(folder, *urls, network=None, **host):
    settings = {"notify": {"urls": list(urls)}, "network": network or {}}
    return scripted(folder, permissions=["notify"], host={"settings": settings, **host})


def as_json(url):
    return url.replace("http://", "json://me:hunter2@")


async def test_every_url_gets_it_and_one_that_fails_is_named_without_its_secrets(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    shown = []
    with LoopbackServer() as server:
        good, bad = as_json(server.route("/good")), as_json(server.route("/hunter2", status=401))
        async with notifying(tmp_path, bad, good, "no://hunter2", notifier=shown.append) as plugin:
            assert await plugin.refusal(SHOW) is None
    [sent] = [request.json() for request in server.requests if request.target == "/good"]
    assert (sent["title"], sent["message"], sent["type"]) == ("Été", "書 <b>", "failure")
    assert len(shown) == 1
    assert "notify.urls[0] (json) could not be reached, or refused it" in caplog.text
    assert "notify.urls[2] (no) is not a URL that Apprise can use" in caplog.text
    assert "hunter2" not in caplog.text
    assert "apprise" not in sys.modules


async def test_its_text_mentions_nobody(tmp_path):
    show = "notify.show({ title: '@everyone', body: '<@1> <!channel> @here ann@hereford.example' })"
    with LoopbackServer() as server:
        async with notifying(tmp_path, as_json(server.route("/"))) as plugin:
            assert await plugin.refusal(show) is None
    [sent] = [request.json() for request in server.requests]
    shown = f"{sent['title']} {sent['message']}".replace("\u200b", "|")
    assert shown == "@|everyone <|@1> <|!channel> @|here ann@hereford.example"


async def test_a_server_that_hangs_is_given_up_at_the_timeout(tmp_path, clock, caplog):
    with LoopbackServer() as server:
        async with notifying(tmp_path, as_json(server.hang("/")), clock=clock) as plugin:
            showing = asyncio.create_task(plugin.refusal(SHOW))
            await server.arrival()
            clock.advance(8)
            assert await showing == "host.notifier_failed"
    assert "took over 8 s (notify.timeout)" in caplog.text


async def test_the_operators_proxy_is_used_even_if_it_has_no_scheme(tmp_path):
    with LoopbackServer() as server, LoopbackServer() as proxy:
        url, network = server.route("/"), {"proxy": f"me:secret@127.0.0.1:{proxy.port}"}
        proxy.route(url)
        async with notifying(tmp_path, as_json(url), network=network) as plugin:
            assert await plugin.refusal(SHOW) is None
    assert (len(proxy.requests), len(server.requests)) == (1, 0)


async def test_a_mail_server_is_trusted_by_the_ca_file_and_a_title_adds_no_header(tmp_path):
    mails = []

    async def take_mail(reader, writer):
        writer.write(b"220 ready\r\n")
        while line := await reader.readline():
            if line.upper() == b"DATA\r\n":
                writer.write(b"354 go on\r\n")
                mails.append(message_from_bytes(await reader.readuntil(b"\r\n.\r\n")))
            writer.write(b"250 ok\r\n")
        writer.close()

    tls, ca_file = self_signed(tmp_path)
    async with await asyncio.start_server(take_mail, "127.0.0.1", 0, ssl=tls) as server:
        port = server.sockets[0].getsockname()[1]
        url = f"mailtos://127.0.0.1:{port}?mode=ssl&from=a@site.test&to=b@site.test"
        async with notifying(tmp_path, url, network={"ca_file": str(ca_file)}) as plugin:
            assert await plugin.refusal(r"notify.show({ title: 'a\r\nCc: c', body: 'b' })") is None
    assert [(mail["To"], mail["Cc"]) for mail in mails] == [("b@site.test", None)]


async def test_without_apprise_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with LoopbackServer() as server:
        async with notifying(tmp_path, as_json(server.route("/"))) as plugin:
            assert "hookrun[library]" in await plugin.value(f"{SHOW}.catch((e) => e.message)")


async def test_a_malformed_url_is_refused_without_being_quoted(tmp_path):
    with pytest.raises(HookError, match=r"notify\.urls\[0\]") as raised:
        await Supervisor(tmp_path, settings={"notify": {"urls": ["me:hunter2@host"]}}).start()
    assert "hunter2" not in raised.value.message
