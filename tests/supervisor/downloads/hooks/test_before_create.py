import json

import pytest

from hookrun.supervisor import HookError
from support.actors import URL

ORDER = ["zz.resolve", "yy.enrich", "yy.powerless", "xx.process", "aa.audit"]
MIRROR = "https://mirror.example.net/b.bin"


def updates(cast, plugin_id, *patches):
    cast.scripts[plugin_id, "beforeCreate"] = "".join(
        f"ctx.update({json.dumps(patch)});" for patch in patches
    )


def headers(**values):
    return {"headers": [{"name": name, "value": value} for name, value in values.items()]}


def test_plugins_run_by_role_and_then_by_id(host, cast, tmp_path):
    request = host.resolve([URL], save_dir=tmp_path)
    assert cast.order("beforeCreate") == ORDER
    assert (request.uris, request.filename, request.warnings) == ([URL], None, [])
    assert host.tasks.list() == []


def test_a_plugin_gets_the_whole_request(host, cast, tmp_path):
    task = host.create(
        ["HTTPS://Example.org:443/%C3%A9.bin?x=1#part", MIRROR],
        save_dir=tmp_path,
        headers=[("B", "1"), ("A", "2")],
        proxy="proxy.example.org:8080",
        connections=100,
        created_by="protocol",
    )
    (seen,) = cast.seen("aa.audit", "beforeCreate")
    assert seen.pop("invocationId")
    assert 0 <= task.created_at - seen.pop("requestedAt") < 600_000
    assert seen == {
        "schemaVersion": 1,
        "taskId": task.id,
        "type": "http",
        "sourceUrl": "https://example.org/%C3%A9.bin?x=1",
        "uris": ["https://example.org/%C3%A9.bin?x=1", MIRROR],
        "saveDir": str(tmp_path),
        "filename": "é.bin",
        "connections": 100,
        "proxy": "http://proxy.example.org:8080",
        "createdBy": "protocol",
        "metadata": {},
        "signal": 0,
        **headers(B="1", A="2"),
    }


@pytest.mark.guarantee(id="H6", holds=True)
def test_each_plugin_sees_what_the_earlier_ones_left(host, cast, tmp_path):
    updates(cast, "zz.resolve", {"uris": [URL, URL]}, {"uris": [MIRROR], "connections": 2})
    updates(cast, "yy.enrich", {"filename": "b.bin", "connections": 4})
    updates(cast, "xx.process", {"filename": ""})
    request = host.resolve([URL], save_dir=tmp_path, filename="mine.bin", connections=64)
    assert (request.uris, request.filename, request.connections) == ([MIRROR], "b.bin", 4)
    views = [
        (seen["sourceUrl"], seen["uris"], seen["filename"], seen["connections"])
        for seen in (call["seen"] for call in cast.calls[:3])
    ]
    assert views == [
        (URL, [URL], "mine.bin", 64),
        (URL, [MIRROR], "mine.bin", 2),
        (URL, [MIRROR], "b.bin", 4),
    ]


def test_headers_add_up_and_the_users_own_stand(host, cast, tmp_path):
    updates(cast, "zz.resolve", headers(cookie="theirs", One="1", Two="2"))
    updates(cast, "yy.enrich", headers(Three="3", ONE="later"), headers())
    request = host.resolve([URL], save_dir=tmp_path, headers={"Cookie": "mine"})
    assert request.headers == [("Cookie", "mine"), ("ONE", "later"), ("Two", "2"), ("Three", "3")]


@pytest.mark.parametrize(
    ("users", "wins"), [(None, "http://two.test:2"), ("http://mine.test", "http://mine.test")]
)
def test_the_users_proxy_wins_and_else_the_last_one(host, cast, tmp_path, users, wins):
    updates(cast, "zz.resolve", {"proxy": "one.test:1"})
    updates(cast, "yy.enrich", {"proxy": "two.test:2"})
    updates(cast, "xx.process", {"proxy": ""})
    assert host.resolve([URL], save_dir=tmp_path, proxy=users).proxy == wins


def test_assigning_to_the_context_or_returning_one_does_nothing(host, cast, tmp_path):
    cast.scripts["zz.resolve", "beforeCreate"] = (
        f"try {{ ctx.uris[0] = '{MIRROR}' }} catch {{}} return {{...ctx, filename: 'b'}}"
    )
    request = host.resolve([URL], save_dir=tmp_path)
    assert (request.uris, request.filename) == ([URL], None)


@pytest.mark.parametrize("plugin_id", ["zz.resolve", "xx.process"])
def test_a_required_role_that_fails_aborts_and_stores_nothing(host, cast, tmp_path, plugin_id):
    cast.scripts[plugin_id, "beforeCreate"] = (
        "ctx.metadata.set('k', 1); throw Object.assign(new Error('no luck'), {code: 'E_MINE'})"
    )
    with pytest.raises(HookError, match="no luck") as caught:
        host.create([URL], save_dir=tmp_path, task_id="aborted")
    error = caught.value
    assert (error.code, error.plugin_id) == ("plugin.runtime.fault", plugin_id)
    assert (error.task_id, error.details["guest_code"]) == ("aborted", "E_MINE")
    assert cast.order("beforeCreate") == ORDER[: ORDER.index(plugin_id) + 1]
    assert "aborted" not in [task.id for task in host.tasks.list()]
    assert host.occurrences.list(task_id="aborted") == []


@pytest.mark.guarantee(id="H7", holds=False)
@pytest.mark.guarantee(id="H6", holds=False)
@pytest.mark.parametrize(
    ("plugin_id", "ending", "code"),
    [
        ("yy.enrich", "throw new Error('no luck')", "plugin.runtime.fault"),
        ("yy.enrich", "ctx.update({connections: 17})", "plugin.hook.output_invalid"),
        ("yy.enrich", "ctx.update({uris: ['file:///etc/passwd']})", "plugin.hook.output_invalid"),
        ("yy.powerless", "", "plugin.hook.permission_denied"),
        ("aa.audit", "", "plugin.hook.permission_denied"),
    ],
)
def test_an_isolated_failure_leaves_no_effect(host, cast, tmp_path, plugin_id, ending, code):
    cast.scripts[plugin_id, "beforeCreate"] = (
        f"ctx.update({{uris: ['{MIRROR}']}}); ctx.metadata.set('k', 1); {ending}"
    )
    task = host.create([URL], save_dir=tmp_path)
    assert cast.order("beforeCreate") == ORDER
    assert [call["seen"]["uris"] for call in cast.calls] == [[URL]] * len(ORDER)
    assert (task.uris, task.metadata) == ([URL], {})
    assert [(each.plugin_id, each.code) for each in task.warnings] == [(plugin_id, code)]
    assert host.tasks.get(task.id) == task


def test_a_filename_needs_its_permission(host, cast, tmp_path):
    updates(cast, "yy.powerless", {"filename": "b.bin"})
    request = host.resolve([URL], save_dir=tmp_path)
    assert request.filename is None
    assert "`fs.task.write`" in request.warnings[0].message


@pytest.mark.guarantee(id="H17", holds=False)
@pytest.mark.parametrize(
    ("patch", "field", "reason"),
    [
        ({"uris": []}, "uris", None),
        ({"uris": [URL, "ftp://example.org/a"]}, "uris[1]", "unsupportedProtocol"),
        ({"uris": ["https://me:hunter2@example.org/"]}, "uris[0]", "credentialsInUrl"),
        ({"uris": ["https://example.org/a b"]}, "uris[0]", "unescapedCharacter"),
        ({"uris": ["https://banned.example.org/"]}, "uris[0]", "sourcePolicy"),
        ({"uris": URL}, "uris", None),
        ({"filename": "../a"}, "filename", "invalidFilename"),
        ({"filename": ".profile"}, "filename", "invalidFilename"),
        ({"connections": 0}, "connections", None),
        ({"connections": 1.5}, "connections", None),
        (headers(A="hunter2\r\nB: 2"), "headers[0]", "invalidHeader"),
        ({"proxy": "socks5://me:hunter2@example.org"}, "proxy", "invalidProxy"),
        ({"saveDir": "/tmp"}, "saveDir", None),
    ],
)
def test_an_invalid_effect_names_the_plugin_and_field(host, cast, tmp_path, patch, field, reason):
    updates(cast, "zz.resolve", patch)
    with pytest.raises(HookError) as caught:
        host.create([URL], save_dir=tmp_path, task_id="invalid")
    error = caught.value
    assert (error.code, error.plugin_id) == ("plugin.hook.output_invalid", "zz.resolve")
    assert field in error.message
    assert reason is None or error.details["reason"] == reason
    assert "hunter2" not in str(error.to_dict())
    assert "invalid" not in [task.id for task in host.tasks.list()]


def test_the_header_limit_counts_every_plugins_together(host, cast, tmp_path):
    updates(cast, "zz.resolve", headers(**{f"A{n}": "" for n in range(256)}))
    updates(cast, "yy.enrich", headers(B=""))
    request = host.resolve([URL], save_dir=tmp_path)
    assert len(request.headers) == 256
    assert [each.plugin_id for each in request.warnings] == ["yy.enrich"]


def test_the_source_policy_refuses_a_users_url_before_any_plugin(host, cast, tmp_path):
    with pytest.raises(HookError, match=r"uris\[1\].*host.source_refused"):
        host.resolve([URL, "https://banned.example.org/"], save_dir=tmp_path)
    assert cast.calls == []


def test_the_log_tells_what_became_of_a_url_without_its_secrets(host, cast, tmp_path):
    updates(cast, "zz.resolve", {"uris": [f"{MIRROR}?id=7&token=hunter2"]})
    task = host.create([URL], save_dir=tmp_path, headers={"Authorization": "Bearer hunter2"})
    assert task.uris == [f"{MIRROR}?id=7&token=hunter2"]
    entries = host.logs.list("zz.resolve", task_id=task.id)
    masked = [f"{MIRROR}?id=7&token=[redacted]"]
    assert [(entry.message, entry.fields["uris"]) for entry in entries] == [
        ("beforeCreate.input", [URL]),
        ("beforeCreate.output", masked),
        ("engine.dispatch", masked),
    ]
    steps = host.tasks.timeline(task.id).steps
    assert steps[0].effects == {"uris": masked}
    assert "hunter2" not in f"{entries}{steps}"
