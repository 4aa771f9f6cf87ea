"""Published libraries, bundled as a new TypeScript plugin would be, give the answers Node gives."""

import gzip
import itertools
import json
import re
import shlex
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from hookrun.supervisor import Supervisor
from hookrun.supervisor.testing import init_plugin
from support.http import Answer, LoopbackServer
from support.node import FIXTURES, needs_node, node

pytestmark = needs_node

LIBRARIES = sorted(path.stem for path in (FIXTURES / "libraries").glob("*.js"))
JSON = {"Content-Type": "application/json"}
PAGE = "<title>Caf&eacute;</title><ul><li><a href=a.mkv>A<li><a href='../b c.mkv'>B<li><a href=c>"
PUBLISH = """
    import { createPublicKey } from "node:crypto";
    const keys = Object.entries(JSON.parse(process.argv[1])).map(([alg, pem]) =>
        ({ ...createPublicKey(pem).export({ format: "jwk" }), kid: alg }));
    console.log(JSON.stringify({ keys }));
"""


@pytest.fixture(scope="module")
def keys():
    made = {
        "RS256": (shared := rsa.generate_private_key(65537, 2048)),
        "PS384": shared,
        "ES256": ec.generate_private_key(ec.SECP256R1()),
        "ES512": ec.generate_private_key(ec.SECP521R1()),
        "EdDSA": ed25519.Ed25519PrivateKey.generate(),
    }
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return {
        alg: key.private_bytes(*form, serialization.NoEncryption()).decode()
        for alg, key in made.items()
    }


def echo(request):
    seen = {name: request.headers[name] for name in ("authorization", "content-type")}
    seen |= {"method": request.method, "target": request.target, "body": request.body.decode()}
    return Answer({"data": seen}, headers=JSON)


@pytest.fixture(scope="module")
def server(keys):
    flaky = itertools.cycle([Answer(status=503), Answer("second try")])
    declined = {"error": {"type": "card_error", "code": "card_declined"}}
    with LoopbackServer() as server:
        server.fallback = echo
        server.route("/jwks", node("--input-type=module", "-e", PUBLISH, json.dumps(keys)))
        server.route("/missing", {"message": "Not Found"}, status=404, headers=JSON)
        server.route("/see-other", status=303, headers={"Location": "/echo?after=303"})
        server.route("/gzip", gzip.compress(b"ab" * 100_000), headers={"Content-Encoding": "gzip"})
        server.route("/page", PAGE)
        server.route("/v1/charges", declined, status=402, headers=JSON)
        server.hang("/hang")
        server.routes["/flaky"] = lambda request: next(flaky)
        server.routes["/mirror"] = lambda request: Answer(
            request.body, headers={"Content-Type": request.headers["content-type"]}
        )
        yield server


def build(folder, library):
    init_plugin(folder, "acme.library", "typescript")
    (folder / "src/index.ts").write_text(f"""
        import {{ commands }} from "motrix:plugin-api";
        import {{ work }} from {json.dumps(str(library))};
        commands.register("acme.library.work", work);
    """)
    manifest = json.loads((folder / "motrix-plugin.json").read_text()) | {
        "permissions": ["http"],
        "hostPermissions": ["http://127.0.0.1/*"],
        "contributes": {"commands": [{"id": "acme.library.work", "title": "Work"}]},
    }
    (folder / "motrix-plugin.json").write_text(json.dumps(manifest))
    program, *options = shlex.split(
        json.loads((folder / "package.json").read_text())["scripts"]["bundle"]
    )
    subprocess.run([FIXTURES / "node_modules/.bin" / program, *options], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("name", LIBRARIES)
async def test_a_library_answers_as_it_does_in_node(tmp_path, server, keys, name):
    library, given = FIXTURES / f"libraries/{name}.js", {"url": server.url(), "keys": keys}
    script = f"""
        const {{ work }} = await import({json.dumps(library.as_uri())});
        console.log(JSON.stringify(await work({json.dumps(given)})));
        process.exit();
    """
    expected = json.loads(node("--input-type=module", "-e", script))
    async with Supervisor(tmp_path / "home") as host:
        folder = build(tmp_path / "plugin", library)
        await host.plugins.install(folder, approve=True)
        assert await host.call("acme.library.work", given) == expected
        assert "host.global_absent" not in str(await host.plugins.check(folder))
        assert [
            entry for entry in await host.logs.list("acme.library") if entry.source == "guest"
        ] == []


def test_the_declared_globals_serve_libraries_types_and_admit_nothing_else(tmp_path):
    init_plugin(tmp_path, "acme.typed", "typescript")
    (tmp_path / "node_modules").symlink_to(FIXTURES / "node_modules")
    (tmp_path / "src/index.ts").write_text("""
        import { exportJWK } from "jose";
        import ky from "ky";
        import { hooks } from "motrix:plugin-api";

        hooks.afterComplete(async () => {
          const pair = await crypto.subtle.generateKey("Ed25519", true, ["sign"]);
          const json = await exportJWK(pair.publicKey);
          const response = await ky.post("", { json, signal: AbortSignal.timeout(9) });
          const text = response.body!.pipeThrough(new TextDecoderStream());
          for await (const piece of text) console.log(piece.trim(), new Map(response.headers));
          await new Promise((resolve) => setTimeout(resolve, 1));
          return void [process, document, WebSocket];
        });
    """)
    # The scaffold leaves declarations unchecked, for the libraries' sake.
    (tmp_path / "src/globals.ts").write_text((tmp_path / "globals.d.ts").read_text())
    (tmp_path / "globals.d.ts").unlink()
    tsc = subprocess.run(
        ["node_modules/.bin/tsc"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    errors = re.findall(r"error TS\d+: ([^.]*)", tsc.stdout)
    assert errors == [f"Cannot find name '{name}'" for name in ("process", "document", "WebSocket")]
