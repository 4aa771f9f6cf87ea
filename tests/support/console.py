"""A home after a night's work, and its console with and without a server."""

import json
import re
import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import uvicorn

from hookrun.supervisor import App, BlockingSupervisor
from support.operating import eventually
from support.plugins import write_plugin
from support.shop import script

TOKEN = "a-token-of-some-length"
MARKUP = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'<\\script>"
SECRET = "s3cret-that-no-page-shows"

SHOP = App("shop")
CREATED = SHOP.event("order.created", dict)
PRICE = SHOP.hook("price", int)
SETTINGS = {
    "type": "object",
    "properties": {
        "broken": {"type": "boolean", "title": "Refuse every order", "default": True},
        "endpoint": {"type": "string", "title": "Where orders go", "default": "erp.example"},
        "retries": {"type": "integer", "minimum": 0, "description": "How often to try again."},
        "format": {"enum": ["json", "xml", 7], "default": "json"},
        "kinds": {"type": "array", "items": {"enum": ["sale", "refund"]}, "default": ["sale"]},
        "token": {"type": "string", "title": "API token", "secret": True, "pattern": "^s"},
        "targets": {
            "type": "array",
            "items": {"type": "object", "properties": {"key": {"type": "string", "secret": True}}},
        },
        "rules": {"type": "object"},
    },
}
ERP = """
on("price", (cents, { config }) => cents + (config.token ?? "").length);
on("order.created", (order, { config }) => {
  log.info(`Sending ${order.name}`);
  if (config.broken) throw new Error(`The ERP refused ${order.name}`);
});
"""
# One attempt each, and no breaker in the way.
IMPATIENT = {"delivery": {"attempts": 1, "breaker_threshold": 100}}


def erp(name="erp", **fields):
    return script(name, ERP, **{"config": SETTINGS, **fields})


def fail_an_order(tenant, name):
    """Returns the id of its dead letter."""
    [delivery] = tenant.emit(CREATED, {"name": name}).deliveries
    tenant.deliveries.drain()
    return delivery


@contextmanager
def night(folder, **options):
    """A host with a sorter, and an ERP plugin that is down."""
    (downloads := folder / "downloads").mkdir()
    (saved := folder / "saved").mkdir()
    source = """hooks.beforeFinalize((ctx) => {
      const name = ctx.filePath.split("/").pop();
      log.info(name);
      ctx.update({filePath: `${ctx.task.saveDir}/Sorted/${name}`});
    });"""

    def finalize(task_id, name):
        (downloads / name).write_text("content")
        return host.finalize(task_id, downloads / name, save_dir=saved)

    with BlockingSupervisor(folder / "home", app=SHOP, settings=IMPATIENT, **options) as host:
        sorter = write_plugin(folder, "acme.sorter", source, hooks={"beforeFinalize": "enrich"})
        host.plugins.install(sorter, approve=True)
        host.plugins.install(erp(), approve=True)
        yield SimpleNamespace(host=host, downloads=downloads, saved=saved, finalize=finalize)


@contextmanager
def served(app):
    """Yields the address of a server on loopback."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            eventually(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def visiting(app, **options):
    with served(app) as address, httpx.Client(base_url=address, trust_env=False, **options) as web:
        yield web


def links_in(page):
    return [each.replace("&amp;", "&") for each in re.findall(r'<a [^>]*href="([^"#]+)', page.text)]


def crawl(web, start="/"):
    """Every page that links lead to, by its address."""
    pages, waiting = {}, [start]
    while waiting:
        if (address := waiting.pop()) not in pages:
            pages[address] = page = web.get(address)
            assert page.status_code == 200, (address, page.text)
            waiting += links_in(page)
    return pages


def edit(name, now, was=()):
    """What a browser sends for one setting."""
    return {"action": "configure", f"set:{name}": now, f"was:{name}": json.dumps([*was])}
