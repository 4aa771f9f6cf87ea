"""A real supervisor with one plugin that runs whatever script a test hands it.

async with scripted(tmp_path, permissions=["storage"]) as plugin:
    assert await plugin.run("return (await storage.set(args.key, 1)).version", key="a") == 1
    assert await plugin.refusal("storage.get(7)") == "plugin.capability.bad_args"
"""

from contextlib import asynccontextmanager

from hookrun.supervisor import Supervisor
from support.plugins import install

PLUGIN = "acme.script"

_RUNNER = """
const codeOf = async (work) => { try { await work; } catch (error) { return error.code; } };
const hex = (bytes) => bytes.toHex();
commands.register(`${ID}.run`, ({ body, args }) => eval(`(async () => { ${body} })`)());
"""


class Script:
    def __init__(self, host, folder, plugin_id=PLUGIN):
        self.host = host
        self.id = plugin_id
        self._folder = folder

    async def install(self, source="", **manifest):
        runner = f"const ID = '{self.id}';{_RUNNER}{source}"
        await install(self.host, self._folder, self.id, runner, commands=["run"], **manifest)
        return self

    async def another(self, plugin_id, source="", **manifest):
        return await Script(self.host, self._folder, plugin_id).install(source, **manifest)

    async def run(self, body, /, **args):
        return await self.host.call(f"{self.id}.run", {"body": body, "args": args})

    async def value(self, expression, **args):
        return await self.run(f"return {expression};", **args)

    async def refusal(self, expression, **args):
        """The code with which a call is rejected, or None if it succeeds."""
        return await self.value(f"codeOf({expression})", **args)

    async def get(self, url, **options):
        return await self.value("http.get(args.url, args)", url=url, **options)

    async def get_refusal(self, url, **options):
        return await self.refusal("http.get(args.url, args)", url=url, **options)

    async def logged(self, **filters):
        entries = await self.host.logs.list(self.id, **filters)
        return [entry for entry in entries if entry.source == "guest"]


@asynccontextmanager
async def scripted(folder, source="", *, host=None, **manifest):
    """`host` holds the supervisor's keywords. The same `folder` again is a restart."""
    async with Supervisor(folder / "home", **host or {}) as supervisor:
        yield await Script(supervisor, folder / "sources").install(source, **manifest)


async def _to_loopback(host):
    return ["127.0.0.1"]


def fetching(folder, network=None, *, manifest=None, settings=None, **adapters):
    """A plugin with the `http` permission, for which every name resolves to loopback."""
    settings = {"network": network or {}, **(settings or {})}
    host = {"settings": settings, "resolver": _to_loopback, **adapters}
    return scripted(folder, host=host, permissions=["http"], **manifest or {})
