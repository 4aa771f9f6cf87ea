"""Each side checks what the other sends, whatever the sender has checked already."""

import socket

import msgspec
import pytest

from hookrun.protocol.framing import frame
from hookrun.sandbox_worker.engine import Engine
from hookrun.sandbox_worker.session import serve
from support.guest import hook_entry
from support.sdk import scripted

pytestmark = pytest.mark.guarantee(id="H4", holds=False)


@pytest.mark.parametrize("change", [{"uris": "one"}, {"createdBy": "nobody"}, {"surplus": 1}])
def test_the_worker_stops_at_a_malformed_context(change):
    entry = msgspec.json.decode(msgspec.json.encode(hook_entry("beforeCreate", "entry-1")))
    entry["input"] |= change
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(frame(msgspec.json.encode(entry)))
        ours.shutdown(socket.SHUT_WR)
        with pytest.raises(msgspec.ValidationError, match=next(iter(change))):
            serve(Engine(), theirs, 32)


def test_the_worker_stops_at_metadata_past_its_limits():
    entry = msgspec.structs.replace(hook_entry("beforeCreate", "entry-1"), metadata={"": 1})
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(frame(msgspec.json.encode(entry)))
        ours.shutdown(socket.SHUT_WR)
        with pytest.raises(ValueError, match="metadata key"):
            serve(Engine(), theirs, 32)


async def test_the_supervisor_drops_a_malformed_result_that_the_guest_let_through(tmp_path):
    source = "hooks.beforeCreate((ctx) => ctx.update({ connections: '4' }));"
    async with scripted(tmp_path, source, hooks={"beforeCreate": "enrich"}) as plugin:
        request = await plugin.host.resolve(["https://example.test/a"], save_dir=tmp_path)
    assert request.connections is None
    assert [warning.code for warning in request.warnings] == ["plugin.hook.output_invalid"]
