"""The guest against the published type declarations, as the TypeScript compiler reads them."""

import json

import httpx
import pytest

from hookrun.supervisor import Supervisor
from support.actors import HOOKS, downloaded
from support.media import make_clip, needs_ffmpeg
from support.node import FIXTURES, needs_node, node
from support.plugins import install

pytestmark = [needs_node, needs_ffmpeg]

PERMISSIONS = ["http", "storage", "notify", "ffmpeg", "fs.storage", "fs.task.write"]


@pytest.fixture
def shapes():
    return json.loads(node("sdk-shapes.js"))


def methods_of(shape, path=()):
    if "returns" in shape:
        yield ".".join(path)
    for name, member in shape.get("members", {}).items():
        yield from methods_of(member, (*path, name))


async def report_on(shapes, folder):
    source = f"const SHAPES = {json.dumps(shapes)};{(FIXTURES / 'parity.js').read_text()}"
    adapters = {
        "commands": {"app.test.echo": lambda args: args},
        "http_transport": httpx.MockTransport(lambda request: httpx.Response(200, text="hello")),
    }
    async with Supervisor(folder / "home", **adapters) as host:
        await install(
            host,
            folder,
            "acme.parity",
            source,
            hooks=dict.fromkeys(HOOKS, "post-process"),
            commands=["report"],
            permissions=PERMISSIONS,
            invokesCommands=["app.test.echo"],
        )
        for task_id in ("good", "bad"):
            options = {"save_dir": folder, "task_id": task_id, "headers": {"Accept": "*/*"}}
            await host.create([f"https://site.test/{task_id}.mkv"], **options)
        await host.finalize("good", make_clip(folder / "clip.mkv"))
        await host.fail("bad", path=downloaded(folder))
        await host.deliveries.drain()
        assert [row.status for row in await host.deliveries.list()] == ["delivered"] * 2
        return await host.call("acme.parity.report")


@pytest.mark.guarantee(id="H4", holds=True)
async def test_every_member_context_field_and_result_is_as_declared(shapes, tmp_path):
    report = await report_on(shapes, tmp_path)
    assert report["faults"] == []
    assert set(report["called"]) == set(methods_of(shapes))


async def test_whatever_the_declarations_gain_is_missed(shapes, tmp_path):
    sdk = shapes["members"]
    context = sdk["hooks"]["members"]["onError"]["takes"][0]["takes"][0]
    result = sdk["storage"]["members"]["get"]["returns"]["promiseOf"]
    for shape in (sdk["fs"]["members"]["task"], context["members"]["delivery"], result):
        shape["members"]["novel"] = {"typeOf": "string"}
    report = await report_on(shapes, tmp_path)
    missed = ["await storage.get().novel", "onError.delivery.novel", "sdk.fs.task.novel"]
    assert sorted(report["faults"]) == missed
