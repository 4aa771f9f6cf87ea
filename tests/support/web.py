"""The same expressions in a confined worker and in Node, for comparing their values."""

import json

from hookrun.supervisor import Supervisor
from support.node import FIXTURES, node
from support.plugins import write_plugin


def _program(fixture, expressions):
    """Without `expressions`, those of the fixture's own cases. It leaves `values`, by source."""
    files = [(FIXTURES / f"web/{name}.js").read_text() for name in ("helpers", fixture)]
    jobs = f"[{','.join(f'async () => ({it})' for it in expressions)}]" if expressions else "CASES"
    return f"""{"".join(files)}
        const jobs = {jobs}, found = await each(jobs);
        const values = JSON.stringify(jobs.map((job, index) => [String(job), found[index]]));
    """


async def in_a_worker(folder, fixture, expressions=(), **settings):
    """They are evaluated at the top level of a plugin that has no permission."""
    source = (
        f'import {{ commands }} from "motrix:plugin-api";{_program(fixture, expressions)}'
        'commands.register("acme.web.values", () => values);'
    )
    settings["timeouts"] = {"activation": 60}
    async with Supervisor(folder / "home", settings=settings) as host:
        plugin = write_plugin(folder, "acme.web", source, commands=["values"])
        await host.plugins.install(plugin, approve=True)
        return dict(json.loads(await host.call("acme.web.values")))


def in_node(fixture, expressions=()):
    script = f"{_program(fixture, expressions)} console.log(values);"
    values = dict(json.loads(node("--input-type=module", stdin=script)))
    assert not [value for value in values.values() if str(value).startswith("threw ")]
    return values
