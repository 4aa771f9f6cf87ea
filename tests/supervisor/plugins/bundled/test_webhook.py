import base64
import json
from contextlib import contextmanager
from urllib.parse import parse_qs

import pytest

from hookrun.supervisor import BlockingSupervisor, HookError
from hookrun.supervisor.testing import Bench
from support.http import Answer, LoopbackServer
from support.pages import examples

PLUGIN = "hookrun.webhook"
URL = "https://example.com/in/token"


@pytest.fixture
def is_authentic():
    exec(*examples("bundled-plugins.md", "python"), receiver := {})
    return receiver["is_authentic"]


@pytest.mark.parametrize(
    ("secret", "key"),
    [
        ("pässword", "pässword".encode()),
        (f"whsec_{base64.b64encode(bytes(24)).decode()}", bytes(24)),
    ],
)
def test_a_retry_is_signed_again_with_the_same_id_and_body(
    tmp_path, clock, is_authentic, secret, key
):
    (source := tmp_path / "naïve 書.bin").write_text("12345")
    with LoopbackServer() as server, BlockingSupervisor(tmp_path / "home", clock=clock) as host:
        host.plugins.install(PLUGIN, approve=True)
        url = server.route("/in/token", status=503)
        host.plugins.configure(PLUGIN, {"url": url, "secret": secret, "authorization": "Bearer x"})
        host.finalize("t", source, save_dir=tmp_path, category="books")
        host.deliveries.drain()
        [waiting] = host.deliveries.list(status="pending")
        assert f"127.0.0.1:{server.port} answered 503" in waiting.last_error.message
        server.route("/in/token", status=204)
        clock.advance(2)
        assert host.deliveries.drain().remaining == 0
        assert host.call(f"{PLUGIN}.test") == {"status": 204}

    first, second, test = server.requests
    assert first.body == second.body
    assert first.headers["Idempotency-Key"] == second.headers["Webhook-Id"] == waiting.id
    assert first.headers["Authorization"] == "Bearer x"
    for request in server.requests:
        assert is_authentic(request.headers, request.body, key)
        assert not is_authentic(request.headers, request.body + b" ", key)
    event, documented = first.json(), json.loads(*examples("bundled-plugins.md", "json"))
    assert (event.keys(), event["data"].keys()) == (documented.keys(), documented["data"].keys())
    assert (event["type"], event["id"], test.json()["type"]) == (
        "task.completed",
        waiting.id,
        "test",
    )
    assert [event["data"][key] for key in ("path", "bytes", "category")] == [
        str(source),
        5,
        "books",
    ]


def test_formats_keep_a_name_from_pinging_anyone(hookrun_plugin):
    plugin = hookrun_plugin(PLUGIN, config={"url": URL})
    plugin.mock_http(URL)

    def posted(format):
        plugin.configure({"format": format})
        [sent] = plugin.after_complete("<!here> & @everyone").requests
        assert "webhook-signature" not in sent.headers
        return json.loads(sent.body)

    assert posted("slack")["text"] == "Downloaded: &lt;!here&gt; &amp; @everyone"
    assert posted("discord")["allowed_mentions"] == {"parse": []}


def test_only_the_chosen_events_are_posted(hookrun_plugin):
    plugin = hookrun_plugin(PLUGIN, config={"url": URL, "events": ["failed"]})
    plugin.mock_http(URL)
    assert plugin.after_complete().requests == []
    [sent] = plugin.on_error(code="NETWORK", message="reset").requests
    assert json.loads(sent.body)["data"]["error"] == {"code": "NETWORK", "message": "reset"}


def test_nothing_counts_as_delivered_but_a_2xx_from_the_url(hookrun_plugin):
    plugin = hookrun_plugin(PLUGIN, check=False)
    assert "has no URL yet" in plugin.on_error().error.message
    for mistake in (
        {"url": "example.com"},
        {"url": "https://me:pw@example.com/"},
        {"secret": "whsec_!"},
    ):
        with pytest.raises(HookError, match="has the wrong form"):
            plugin.configure(mistake)
    plugin.configure({"url": URL})
    plugin.mock_http("*")
    plugin.mock_http(URL, status=307, headers={"Location": "https://example.org/"})
    trial = plugin.call("test")
    assert [sent.url for sent in trial.requests] == [URL]
    assert trial.error.message.endswith("example.com answered 307")


def test_a_name_and_a_message_are_not_read_as_markup(hookrun_plugin):
    plugin = hookrun_plugin(PLUGIN, config={"url": URL, "format": "discord"})
    plugin.mock_http(URL)

    def posted(message):
        [sent] = plugin.on_error("__a__ *b* [c](d) ||e||.mkv", message=message).requests
        return json.loads(sent.body)

    assert posted("`f` :g: <@1> ~~h~~ \\\n# i\n- j\n1. k")["content"] == (
        r"Failed: \_\_a\_\_ \*b\* \[c\](d) \|\|e\|\|.mkv: \`f\` \:g\: \<\@1\> \~\~h\~\~ \\"
        "\n\\# i\n\\- j\n1\\. k"
    )
    assert len(posted("*" * 3000)["content"]) == 2000
    plugin.configure({"format": "slack"})
    [block] = posted(":g:")["blocks"]
    spelled = "Failed: __a__ *b* [c](d) ||e||.mkv: :g:"
    assert block["text"] == {"type": "plain_text", "text": spelled, "emoji": False}
    cut = posted("&" * 3000)["blocks"][0]["text"]["text"]
    assert (len(cut) <= 3000, cut[-5:]) == (True, "&amp;")


@contextmanager
def after_one_attempt(folder, clock, **answer):
    (source := folder / "a.bin").touch()
    with LoopbackServer() as server, BlockingSupervisor(folder / "home", clock=clock) as host:
        host.plugins.install(PLUGIN, approve=True)
        host.plugins.configure(PLUGIN, {"url": server.route("/", **answer)})
        host.finalize("t", source, save_dir=folder)
        host.deliveries.drain()
        yield host, server


@pytest.mark.parametrize(("sent", "announced"), [(4, 8), (40 << 20, 40 << 20)])
def test_a_2xx_is_delivered_whatever_becomes_of_its_body(tmp_path, clock, sent, announced):
    answer = {"body": bytes(sent), "headers": {"Content-Length": str(announced)}}
    with after_one_attempt(tmp_path, clock, **answer) as (host, server):
        assert [(each.status, each.attempts) for each in host.deliveries.list()] == [
            ("delivered", 1)
        ]
        assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"Retry-After": "120"}, 120),
        (
            {
                "Date": "Sun, 01 Mar 2026 08:00:00 GMT",
                "Retry-After": "Sun, 01 Mar 2026 08:05:00 GMT",
            },
            300,
        ),
        ({"Retry-After": "9" * 400}, 3600),
        ({"Retry-After": "soon"}, 1),
    ],
)
def test_the_wait_that_a_receiver_asks_for_is_honoured(tmp_path, clock, headers, wait):
    with after_one_attempt(tmp_path, clock, status=429, headers=headers) as (host, server):
        server.route("/")
        clock.advance(wait - 0.5)
        assert (host.deliveries.drain().remaining, len(server.requests)) == (1, 1)
        clock.advance(1)
        assert (host.deliveries.drain().remaining, len(server.requests)) == (0, 2)


def test_each_target_has_its_own_format_headers_and_template(tmp_path):
    (source := tmp_path / 'Été "書"\n.mkv').write_text("12345")
    with LoopbackServer() as server, BlockingSupervisor(tmp_path / "home") as host:
        host.plugins.install(PLUGIN, approve=True)
        targets = [
            {"url": server.route("/ntfy"), "template": "{bytes} B", "headers": {"Title": "{name}"}},
            {"url": server.route("/refresh"), "format": "none", "authorization": 'M Token="k"'},
            {"url": server.route("/plex"), "method": "GET"},
            {"url": server.route("/own"), "template": {"files": [{"at": "{path}"}], "n": 1}},
        ]
        host.plugins.configure(PLUGIN, {"url": server.route("/first"), "targets": targets})
        host.finalize("t", source, save_dir=tmp_path)
        assert host.deliveries.drain().remaining == 0
        sent = {request.target: request for request in server.requests}
        assert host.call(f"{PLUGIN}.test") == {"status": 200, "statuses": [200] * 5}
    assert sent["/first"].json()["type"] == "task.completed"
    assert sent["/ntfy"].body == b"5 B"
    assert sent["/ntfy"].headers["Title"].encode("latin-1").decode() == 'Été "書" .mkv'
    assert (sent["/refresh"].method, sent["/refresh"].body) == ("POST", b"")
    assert [path for path in sent if "Authorization" in sent[path].headers] == ["/refresh"]
    assert sent["/plex"].method == "GET"
    assert sent["/own"].json() == {"files": [{"at": str(source)}], "n": 1}


def test_each_target_has_its_own_filter(hookrun_plugin):
    filters = {"events": ["failed"], "categories": ["TV "], "match": r"\.MKV$"}
    targets = [{"url": f"{URL}/{key}", key: value} for key, value in filters.items()]
    plugin = hookrun_plugin(PLUGIN, config={"targets": targets})
    plugin.mock_http("*")

    def reached(trial):
        return {sent.url.rpartition("/")[2] for sent in trial.requests}

    assert reached(plugin.after_complete("a.txt")) == set()
    assert reached(plugin.after_complete("a.mkv", category="tv")) == {"categories", "match"}
    assert reached(plugin.on_error("a.txt", category="films")) == {"events"}


def test_a_retry_skips_the_targets_that_accepted_even_after_a_restart_and_an_edit(tmp_path, clock):
    (source := tmp_path / "a.bin").touch()
    with LoopbackServer() as server:
        up, down = {"url": server.route("/up")}, {"url": server.route("/down", status=503)}
        with BlockingSupervisor(tmp_path / "home", clock=clock) as host:
            host.plugins.install(PLUGIN, approve=True)
            host.plugins.configure(PLUGIN, {"targets": [up, down]})
            host.finalize("t", source, save_dir=tmp_path)
            host.deliveries.drain()
            [waiting] = host.deliveries.list(status="pending")
            assert f"targets[1]: 127.0.0.1:{server.port} answered 503" in waiting.last_error.message
        with BlockingSupervisor(tmp_path / "home", clock=clock) as host:
            host.plugins.configure(PLUGIN, {"targets": [{"url": server.route("/mended")}, up]})
            clock.advance(2)
            assert host.deliveries.drain().remaining == 0
    assert sorted(request.target for request in server.requests) == ["/down", "/mended", "/up"]


def test_one_account_that_accepts_does_not_answer_for_another_at_the_same_url(tmp_path, clock):
    (source := tmp_path / "a.bin").touch()
    with LoopbackServer() as server, BlockingSupervisor(tmp_path / "home", clock=clock) as host:
        statuses = {"ann": 200, "bob": 503}
        server.fallback = lambda seen: Answer(status=statuses[seen.headers["Authorization"]])
        host.plugins.install(PLUGIN, approve=True)
        targets = [{"url": server.url(), "authorization": name} for name in statuses]
        host.plugins.configure(PLUGIN, {"targets": targets})
        host.finalize("t", source, save_dir=tmp_path)
        assert host.deliveries.drain().remaining == 1
        statuses["bob"] = 200
        clock.advance(2)
        assert host.deliveries.drain().remaining == 0
    asked = [request.headers["Authorization"] for request in server.requests]
    assert sorted(asked) == ["ann", "bob", "bob"]


def test_a_name_adds_no_field_to_a_form(hookrun_plugin):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    target = {"url": URL, "headers": form, "template": "user=me&text={name}"}
    plugin = hookrun_plugin(PLUGIN, config={"targets": [target]})
    plugin.mock_http(URL)
    [sent] = plugin.after_complete("1+1 é&user=you").requests
    assert parse_qs(sent.body) == {"user": ["me"], "text": ["1+1 é&user=you"]}


def test_the_longest_error_still_fits_a_header(hookrun_plugin):
    plugin = hookrun_plugin(
        PLUGIN, config={"targets": [{"url": URL, "headers": {"A": "{message}"}}]}
    )
    plugin.mock_http(URL)
    [sent] = plugin.on_error("a", message="x" * 16_384).requests
    assert sent.headers["a"] == "Failed: a: ".ljust(2000, "x")


def test_the_secrets_of_a_target_are_neither_stored_nor_shown(tmp_path):
    (source := tmp_path / "completed.bin").touch()
    with LoopbackServer() as server, BlockingSupervisor(tmp_path / "home") as host:
        host.plugins.install(PLUGIN, approve=True)
        target = {
            "url": server.route("/hunter2-url", status=500),
            "secret": "hunter2-key",
            "headers": {"X-Own": "hunter2-header"},
            "events": ["completed"],
        }
        plugin = host.plugins.configure(PLUGIN, {"targets": [target, {"url": server.route("/")}]})
        host.finalize("t", source, save_dir=tmp_path)
        host.deliveries.drain()
        assert (plugin.secrets, "targets" in plugin.config) == (["targets"], False)
        assert len(server.requests) == 2
    kept = b"".join(path.read_bytes() for path in (tmp_path / "home").rglob("*") if path.is_file())
    assert b"hunter2" not in kept


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        ({"url": "http://a:b/"}, "malformed"),
        ({"template": "{nmae}"}, 'no placeholder "nmae"'),
        ({"template": {"a": ["{constructor}"]}}, "no placeholder"),
        ({"template": '{"text": "{name}"}'}, "as an object"),
        ({"template": "a", "format": "json"}, "an object or a list"),
        ({"template": {}, "format": "slack"}, "must be text"),
        ({"template": "a", "format": "none"}, "no body"),
        ({"method": "GET", "format": "json"}, "no body"),
        ({"headers": {"Title:": "x"}}, "without a colon"),
        ({"headers": {"Title": "a\r\nb: c"}}, "line break"),
        ({"secret": "whsec_A"}, "base64"),
        ({"match": "("}, "match"),
        ({"events": []}, "empty"),
        ({"header": {}}, "header"),
    ],
)
def test_a_hopeless_target_is_refused_when_saved(unconfigured, mistake, complaint):
    with pytest.raises(HookError, match=r"targets\[0\]") as raised:
        unconfigured.configure({"targets": [{"url": URL, **mistake}]})
    assert complaint in raised.value.message


@pytest.mark.parametrize(
    "mistake", [{"url": "http://a:b/"}, {"secret": "whsec_A"}, {"authorization": "Bearer x\n"}]
)
def test_the_settings_outside_the_list_are_checked_too(unconfigured, mistake):
    with pytest.raises(HookError, match=f"`{next(iter(mistake))}`: "):
        unconfigured.configure(mistake)


@pytest.fixture(scope="module")
def unconfigured():
    with Bench(PLUGIN) as bench:
        yield bench
