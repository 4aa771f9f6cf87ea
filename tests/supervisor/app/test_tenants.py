"""Tenants: each has its own of everything, and none can starve another."""

import asyncio
import gc
import os
import random
from typing import Any

import pytest

from hookrun.supervisor import App, Call, Script, read_home
from hookrun.supervisor.plugins import registries
from support.clock import ManualClock
from support.postgres import sql, tables
from support.shop import Gate, install, open_shop, refusal
from support.thorough import cases

NAMES = [
    None,
    "acme",
    "Acme",
    "acme ",
    "../acme",
    "~",
    "a\0b",
    "é",
    "e\u0301",
    "' OR 1=1 --",
    "x" * 1024,
]
KEEPER = Script(
    "acme.keeper",
    """import { api, commands, fs, log, on, storage } from "hookrun";
    let remembered = null;
    async function keep(mark, {config}) {
        const before = [remembered, (await storage.get("k")).value, config.token,
            await fs.storage.read("f", {encoding: "utf8"}).catch(() => null)];
        remembered = mark;
        log.info(`saw ${mark}`);
        await storage.set("k", mark);
        await fs.storage.write("f", mark, {overwrite: true});
        await api.report(mark, before);
    }
    on("hook", keep);
    on("event", keep);
    commands.register("acme.keeper.keep", (mark) => keep(mark, {config: {}}));""",
    permissions=["storage", "fs.storage"],
    config={"type": "object", "properties": {"token": {"type": "string", "secret": True}}},
)


@pytest.fixture
def app():
    app = App("shop")
    app.hook("hook", str, on_failure="stop")
    app.event("event", str)
    app.reports = []

    @app.function("report")
    def report(call: Call, mark: str, before: list[Any]):
        app.reports.append((call.tenant, mark, before))

    return app


def of(host, name):
    return host if name is None else host.tenant(name)


@pytest.mark.guarantee(id="H1", holds=False)
@pytest.mark.parametrize(
    ("seed", "form"), cases([(1, "async"), (2, "client"), (3, "blocking")], usually=[(2, "client")])
)
async def test_nothing_crosses_between_tenants(tmp_path, app, seed, form, monkeypatch):
    monkeypatch.setattr(registries, "KEPT_IN_MEMORY", 2)
    chance = random.Random(seed)
    names = [None, *chance.sample(NAMES[1:], 4)]
    marks = {name: f"tenant-{number}" for number, name in enumerate(names)}
    calls, owed = dict.fromkeys(names, 0), {name: set() for name in names}

    async def live(host, name, steps):
        tenant, mark = of(host, name), marks[name]
        await tenant.plugins.install(KEEPER, approve=True)
        for number, step in enumerate(steps):
            calls[name] += step in ("run", "call", "emit", "enqueue")
            if step == "run":
                await tenant.run(app.hooks["hook"], mark)
            elif step == "call":
                await tenant.call("acme.keeper.keep", mark)
            elif step == "emit":
                emitted = await tenant.emit(app.events["event"], mark, key=str(number))
                owed[name].update(emitted.deliveries)
            elif step == "enqueue":
                queued = await tenant.deliveries.enqueue("acme.keeper.keep", mark, key=str(number))
                owed[name].add(queued.id)
            elif step == "configure":
                await tenant.plugins.configure(KEEPER.id, {"token": f"{mark}-secret"})
            else:
                await tenant.deliveries.drain()
                await tenant.plugins.uninstall(KEEPER.id)
                await tenant.plugins.install(KEEPER, approve=True)
                gc.collect()

    kinds = ["run", "call", "emit", "enqueue", "configure", "reinstall"]
    async with open_shop(tmp_path, app, form, settings={"workers": {"max_active": 3}}) as host:
        await asyncio.gather(
            *(live(host, name, [*chance.choices(kinds, k=20), "run"]) for name in names)
        )
        await host.deliveries.drain()
        for name in names:
            tenant = of(host, name)
            assert [each.id for each in await tenant.plugins.list()] == [KEEPER.id]
            assert {each.id for each in await tenant.deliveries.list()} == owed[name]
            assert (await tenant.deliveries.summary()).delivered == len(owed[name])
            assert len(await tenant.invocations.list(plugin_id=KEEPER.id)) == calls[name]
            assert [(each.plugin_id, each.calls) for each in await tenant.usage()] == [
                (KEEPER.id, calls[name])
            ]
            assert await tenant.logs.plugins() == [KEEPER.id]
            said = {(each.plugin_id, each.message) for each in await tenant.logs.list()}
            assert said == {(KEEPER.id, f"saw {marks[name]}")}
            for id in set().union(*owed.values()) - owed[name]:
                assert (
                    await refusal(lambda: tenant.deliveries.get(id))
                ).code == "host.unknown_delivery"
    assert len(app.reports) == sum(calls.values())
    for name, mark, before in app.reports:
        assert mark == marks[name]
        assert set(before) <= {None, mark, f"{mark}-secret"}


async def test_no_spelling_of_an_id_reaches_another_tenant(tmp_path, app):
    async with open_shop(tmp_path, app) as host:
        await host.tenant("acme").plugins.install(KEEPER, approve=True)
        await host.tenant("acme").run(app.hooks["hook"], "x")
        [folder] = tmp_path.glob("data/~*")
        for tenant, id in [
            (host, f"{folder.name}/{KEEPER.id}"),
            (host.tenant("b"), f"../{folder.name}/{KEEPER.id}"),
        ]:
            for act in (tenant.plugins.get, tenant.plugins.disable, tenant.plugins.uninstall):
                assert (await refusal(lambda: act(id))).code == "host.unknown_plugin"
            assert await tenant.logs.list(id) == await tenant.invocations.list(plugin_id=id) == []
        for name in ("", "\ud800", "x" * 1025, 7, None):
            assert "`name`" in (await refusal(lambda: host.tenant(name))).message


async def test_a_package_is_stored_once_and_goes_with_its_last_tenant(tmp_path, app):
    async with open_shop(tmp_path, app) as host:
        for name in NAMES[:3]:
            await of(host, name).plugins.install(KEEPER, approve=True)
        for name in NAMES[:3]:
            assert len(list(tmp_path.rglob("plugin.js"))) == 1
            await of(host, name).run(app.hooks["hook"], "x")
            await of(host, name).plugins.uninstall(KEEPER.id)
        assert not list(tmp_path.rglob("plugin.js"))


def everything_in(home):
    # A cluster keeps the number of a tenant's last change, which is how its nodes hear of it.
    kept = set(tables(home)) - {"revisions"}
    rows = str([sql(home, f"SELECT * FROM {table}") for table in kept])
    return rows + "\n".join(str(path.relative_to(home)) for path in home.rglob("*"))


@pytest.mark.parametrize("interrupted", [False, True])
async def test_a_removal_erases_all_that_the_tenant_had(tmp_path, app, interrupted):
    async with open_shop(tmp_path, app) as host:
        for name in ("gone", "kept"):
            tenant = host.tenant(name)
            await tenant.plugins.install(KEEPER, approve=True)
            await tenant.plugins.configure(KEEPER.id, {"token": "t"})
            await tenant.set_limits(plugins=3)
            await tenant.emit(app.events["event"], name, key="k")
            await tenant.emit(app.events["event"], name, delay=999)
            await tenant.deliveries.drain()
            if name == "gone":
                [prefix] = [path.name for path in tmp_path.glob("data/~*")]
        if not interrupted:
            await host.tenant("gone").remove()
    if interrupted:
        sql(tmp_path, "UPDATE tenants SET removing = TRUE WHERE prefix = ?", f"{prefix}/")
        async with open_shop(tmp_path, app):
            pass
    assert prefix not in everything_in(tmp_path)
    listed = await asyncio.to_thread(read_home(tmp_path).tenants.list)
    assert [(each.name, each.plugins) for each in listed] == [("kept", 1)]
    async with open_shop(tmp_path, app) as host:
        await host.tenant("kept").run(app.hooks["hook"], "x")
        assert not (await host.tenant("gone").emit(app.events["event"], "x", key="k")).repeated


async def test_limits_are_stored_and_each_is_a_clear_failure(tmp_path, app):
    clock, hook = ManualClock(), app.hook("work", int, on_failure="stop")
    source = """on("work", (mb) => { new ArrayBuffer(mb * 2 ** 20);
        for (let i = 0; i < 2e6; i++); })"""
    async with open_shop(tmp_path, app) as host:
        await host.tenant("acme").set_limits(plugins=1, memory_mb=16, pending=5)
        await host.tenant("acme").set_limits(pending=None)
    async with open_shop(tmp_path, app, clock=clock) as host:
        acme, other = host.tenant("acme"), host.tenant("other")
        assert (await acme.limits()).pending is None
        wrong = await refusal(lambda: acme.set_limits(memory_mb=1))
        assert wrong.message.endswith("must be a whole number, at least 4 and at most 4096")
        for tenant in (acme, other):
            await install(tenant, "a", source)
        assert (
            await refusal(lambda: install(acme, "b", ""))
        ).code == "host.tenant.too_many_plugins"
        await acme.run(hook, 8)
        assert "16 MB (memory_mb)" in (await refusal(lambda: acme.run(hook, 20))).message
        await acme.set_limits(memory_mb=32)
        await acme.run(hook, 20)
        await acme.set_limits(cpu_per_minute=0.001)
        await acme.run(hook, 20)
        for _ in range(5):
            assert (await refusal(lambda: acme.run(hook, 0))).code == "host.tenant.budget_spent"
        await other.run(hook, 20)
        clock.advance(86_400)
        await acme.run(hook, 0)
        [used] = await acme.usage()
        assert (used.failures, used.cpu_seconds > 0.001) == (1, True)


async def test_timers_are_on_the_bill_and_a_long_run_costs_priority(tmp_path, app):
    source = 'on("hook", () => {}); setTimeout(() => { for (;;); }, 1);'
    async with open_shop(
        tmp_path, app, settings={"timeouts": {"shutdown": 0.1, "abort_grace": 0.01}}
    ) as host:
        acme, usual = host.tenant("acme"), os.getpriority(os.PRIO_PROCESS, 0)
        await install(acme, "a", source)
        await acme.run(app.hooks["hook"], "")
        [worker] = (await host.status()).workers
        while os.getpriority(os.PRIO_PROCESS, worker.pid) == usual:
            await asyncio.sleep(0.005)
        await acme.plugins.disable("acme.a")
        assert (await acme.usage())[0].cpu_seconds >= 0.02


@pytest.mark.guarantee(id="H15", holds=False)
async def test_one_tenant_cannot_take_every_worker_or_every_delivery_turn(tmp_path, app):
    gate, hook, event = Gate(app), app.hook("wait", int), app.event("waited", int)
    source = 'for (const name of ["wait", "waited"]) on(name, (n) => n ? api.gate(n) : 7)'
    async with open_shop(tmp_path, app, settings={"workers": {"max_active": 8}}) as host:
        loud, quiet = host.tenant("loud"), host.tenant("quiet")
        for name in "abcdefghij":
            await install(loud, name, source)
        await install(quiet, "a", source)
        await loud.emit(event, 1)
        flood = [asyncio.ensure_future(loud.run(hook, 1)) for _ in range(20)]
        await gate.holds(6)
        assert (await quiet.run(hook, 0)).value == 7
        await quiet.emit(event, 0)
        assert (await quiet.deliveries.drain()).delivered == 1
        assert len(gate.seen) == 6
        gate.open()
        assert not any(each.warnings for each in await asyncio.gather(*flood))
        assert (await loud.deliveries.drain()).remaining == 0


async def test_busy_tenants_take_turns_when_there_are_more_than_workers(tmp_path, app):
    served = set()

    async def flood(tenant):
        await install(tenant, "a", 'on("hook", () => {})')

        async def call():
            while len(served) < 4:
                await tenant.run(app.hooks["hook"], "")
                served.add(tenant.name)

        await asyncio.gather(*(call() for _ in range(8)))

    async with open_shop(tmp_path, app, settings={"workers": {"max_active": 2}}) as host:
        await asyncio.gather(*(flood(host.tenant(name)) for name in "abcd"))
    assert served == set("abcd")


@pytest.mark.parametrize(
    ("network", "allowed"),
    [({}, False), ({"allow": ["127.0.0.1"]}, True), ({"tenants_private": "allow"}, True)],
)
async def test_a_named_tenant_is_refused_private_addresses(tmp_path, app, network, allowed):
    def answer(_, writer):
        writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writers.append(writer)

    writers, source = (
        [],
        """on("hook", (url) => http.request({url, method: "GET", responseType: "text"})
        .then(() => "ok", (error) => error.code))""",
    )
    async with (
        await asyncio.start_server(answer, "127.0.0.1") as server,
        open_shop(tmp_path, app, settings={"network": network}) as host,
    ):
        place, said = f"127.0.0.1:{server.sockets[0].getsockname()[1]}", []
        for tenant in (host, host.tenant("acme")):
            await install(tenant, "a", source, hosts=[place])
            said.append((await tenant.run(app.hooks["hook"], f"http://{place}/")).value)
        await install(host, "a", source, hosts=["127.0.0.1:1"])
        said.append((await host.run(app.hooks["hook"], f"http://{place}/")).value)
        for writer in writers:
            writer.close()
    assert said == [
        "ok",
        "ok" if allowed else "host.address_refused",
        "plugin.http.host_not_permitted",
    ]


async def test_the_operators_plugin_settings_are_the_default_tenants(tmp_path, app):
    settings = {"plugins": {"acme.a": {"hosts": []}}, "network": {"tenants_private": "deny"}}
    source = """on("hook", () => fetch("http://127.0.0.1:1/")
        .catch((error) => error.code ?? error.cause.code))"""
    async with open_shop(tmp_path, app, settings=settings) as host:
        said = []
        for tenant in (host, host.tenant("acme")):
            await install(tenant, "a", source, hosts=["127.0.0.1"])
            said.append((await tenant.run(app.hooks["hook"], "")).value)
    assert said == ["plugin.http.host_not_permitted", "host.address_refused"]


async def test_a_plugin_that_two_tenants_run_is_one_series_of_the_metrics(tmp_path, app):
    async with open_shop(tmp_path, app) as host:
        for tenant in (host.tenant("acme"), host.tenant("globex")):
            await install(tenant, "a", 'on("hook", () => {})')
            await tenant.run(app.hooks["hook"], "")
        lines = (await host.metrics()).splitlines()
    queued = [line for line in lines if line.startswith("hookrun_lane_queued")]
    assert queued == ['hookrun_lane_queued{plugin="acme.a"} 0.0']
    assert "hookrun_workers 2.0" in lines
