"""An application's own events."""

import asyncio
from datetime import timedelta

import pytest

from hookrun.journal.effects.seam import Effects
from hookrun.supervisor import App, Call
from support.clock import ManualClock
from support.postgres import sql
from support.shop import FORMS, Cart, Gate, install, open_shop, refusal

TELL = 'on("created", (cart, {delivery}) => api.heard(cart.total, delivery.id, delivery.attempt))'
FAILS = 'on("created", () => { throw new Error("down"); })'


class Shop:
    def __init__(self):
        self.app, self.heard = App("shop"), []
        self.created = self.app.event("created", Cart)

        @self.app.function("heard")
        def heard(call: Call, total: int, id: str, attempt: int):
            self.heard.append((call.tenant, call.plugin_id, total, id, attempt))

        self.app.function("secret", permission="secrets")(lambda: 1)
        self.app.function("other", permission="other")(lambda: 2)

    @property
    def totals(self):
        return [each[2] for each in self.heard]


@pytest.fixture
def shop():
    return Shop()


@pytest.mark.parametrize("form", FORMS)
async def test_each_subscriber_hears_once_for_each_key(tmp_path, shop, form):
    async with open_shop(tmp_path, shop.app, form) as host:
        acme, other = host.tenant("acme"), host.tenant("other")
        assert (await acme.emit(shop.created, Cart(0), key="early")).deliveries == []
        for tenant, name in ((acme, "a"), (acme, "b"), (other, "a")):
            await install(tenant, name, TELL)
        assert (await acme.emit(shop.created, Cart(0), key="early")).repeated
        first = await acme.emit(shop.created, Cart(1), key="k")
        assert (await acme.deliveries.drain()).remaining == 0
        again = await acme.emit(shop.created, Cart(2), key="k")
        assert (again.id, again.deliveries, again.repeated) == (first.id, first.deliveries, True)
        theirs = await other.emit(shop.created, Cart(3), key="k")
        await host.deliveries.drain()
    assert sorted(shop.heard) == [
        ("acme", "acme.a", 1, first.deliveries[0], 1),
        ("acme", "acme.b", 1, first.deliveries[1], 1),
        ("other", "acme.a", 3, theirs.deliveries[0], 1),
    ]


@pytest.mark.guarantee(id="H2", holds=True)
async def test_events_run_one_at_a_time_oldest_first_and_hold_up_no_hook(tmp_path, shop):
    gate, hook = Gate(shop.app), shop.app.hook("price", int)
    async with open_shop(tmp_path, shop.app) as host:
        await install(host, "a", 'on("created", (c) => api.gate(c.total)); on("price", (n) => -n)')
        for total in range(20):
            await host.emit(shop.created, Cart(total))
        await gate.holds(1)
        assert ((await host.run(hook, 1)).value, gate.seen) == (-1, [0])
        gate.open()
        await host.deliveries.drain()
    assert gate.seen == list(range(20))


async def test_a_delay_outlasts_a_restart_and_the_age_limit(tmp_path, shop):
    clock = ManualClock()
    async with open_shop(tmp_path, shop.app, clock=clock) as host:
        await install(host.tenant("acme"), "a", TELL)
        await host.tenant("acme").emit(shop.created, Cart(1), delay=timedelta(days=10))
    async with open_shop(tmp_path, shop.app, clock=clock) as host:
        clock.advance(10 * 86_400 - 1)
        assert (await host.deliveries.drain()).remaining == 1
        clock.advance(1)
        await host.deliveries.drain()
    assert shop.totals == [1]


@pytest.mark.guarantee(id="H25", holds=True)
async def test_an_event_outlives_an_upgrade_with_what_both_versions_may_do(tmp_path, shop):
    clock = ManualClock()
    tries = """on("created", async (_, {delivery}) => api.heard(
        await api.secret().catch(() => 0) + await api.other().catch(() => 0),
        delivery.id, delivery.attempt))"""
    async with open_shop(tmp_path, shop.app, clock=clock) as host:
        acme = host.tenant("acme")
        await install(acme, "a", FAILS, permissions=["secrets", "storage"])
        [id] = (await acme.emit(shop.created, Cart(1))).deliveries
        await acme.deliveries.drain()
        upgraded = await install(acme, "a", tries, permissions=["secrets", "other"])
        clock.advance(60)
        await acme.deliveries.drain()
        assert (await acme.deliveries.get(id)).plugin_version == upgraded.version
    assert shop.heard == [("acme", "acme.a", 1, id, 2)]


async def test_a_dead_letter_shows_its_payload_and_is_replayed_onto_a_mended_plugin(tmp_path, shop):
    async with open_shop(tmp_path, shop.app, settings={"delivery": {"attempts": 1}}) as host:
        await install(host, "a", FAILS)
        await install(host, "b", 'on("created", () => reject("Not for me."))')
        await host.emit(shop.created, Cart(7))
        await host.deliveries.drain()
        [letter] = await host.deliveries.list(status="dead_letter")
        assert (letter.plugin_id, letter.payload) == (
            "acme.a",
            {"total": 7, "discount": 0, "notes": []},
        )
        await install(host, "a", TELL)
        assert (await host.deliveries.replay()).ids == [letter.id]
        await host.deliveries.drain()
        assert (await host.deliveries.get(letter.id)).payload is None
    assert shop.totals == [7]


@pytest.mark.guarantee(id="H14", holds=False)
@pytest.mark.guarantee(id="H24", holds=False)
@pytest.mark.parametrize("limit", [{"pending": 2}, {"pending_mb": 1}])
async def test_a_full_queue_is_named_loses_nothing_and_is_one_tenants_alone(tmp_path, shop, limit):
    clock = ManualClock()
    async with open_shop(tmp_path, shop.app, clock=clock) as host:
        acme, other = host.tenant("acme"), host.tenant("other")
        for tenant in (acme, other):
            await install(tenant, "a", TELL)
        await acme.set_limits(**limit)
        carts = [Cart(total, notes=["x" * 400_000]) for total in range(3)]
        full = [(await acme.emit(shop.created, cart, delay=1)).full for cart in carts]
        assert full == [[], [], ["acme.a"]]
        assert (await other.emit(shop.created, Cart(9), delay=99)).full == []
        assert (await acme.deliveries.replay()).skipped[0].reason == "queue_capacity"
        clock.advance(1)
        await acme.deliveries.drain()
        await acme.deliveries.replay()
        await acme.deliveries.drain()
    assert shop.totals == [0, 1, 2]


@pytest.mark.guarantee(id="H24", holds=True)
async def test_events_are_not_held_to_the_quotas_of_downloads(tmp_path, shop):
    async with open_shop(tmp_path, shop.app) as host:
        await install(host, "a", TELL)
        emits = (host.emit(shop.created, Cart(1), delay=999) for _ in range(1001))
        assert not any(each.full for each in await asyncio.gather(*emits))


async def test_an_event_that_the_owner_does_not_know_waits_without_using_an_attempt(tmp_path, shop):
    older = App("shop")
    known = older.event("known", int)
    shop.app.event("known", int)
    async with open_shop(tmp_path, shop.app) as host:
        await install(host, "a", TELL + ';on("known", () => {})')
    async with open_shop(tmp_path, older, "client") as host:
        await host.emit(shop.created, Cart(1))
        await host.emit(known, 1)
        await host.deliveries.drain()
        rows = await host.deliveries.list()
        assert [(row.status, row.attempts) for row in rows] == [("pending", 0), ("delivered", 1)]
    async with open_shop(tmp_path, shop.app) as host:
        await host.deliveries.drain()
    assert shop.totals == [1]


async def test_a_bad_emit_names_its_field_and_stores_nothing(tmp_path, shop):
    async with open_shop(tmp_path, shop.app) as host:
        await install(host, "a", TELL)
        for payload, options, code, names in [
            (Cart("one"), {}, "plugin.hook.input_invalid", "`value.total`"),
            (Cart(2**53 + 1), {}, "plugin.hook.input_invalid", "`value.total`"),
            (Cart(1), {"key": ""}, "host.invalid_argument", "`key`"),
            (Cart(1), {"key": "k" * 257}, "host.invalid_argument", "1 to 256 characters"),
            (Cart(1), {"delay": -1}, "host.invalid_argument", "`delay`"),
            (Cart(1), {"connection": object()}, "host.misuse", "`connection`"),
        ]:
            error = await refusal(lambda: host.emit(shop.created, payload, **options))
            assert (error.code, names in error.message) == (code, True), error
        assert await host.deliveries.list() == []


@pytest.mark.guarantee(id="H20", holds=True)
async def test_an_event_and_all_its_deliveries_are_one_commit(tmp_path, shop):
    counts = "SELECT (SELECT count(*) FROM occurrences), (SELECT count(*) FROM deliveries)"
    effects, seen = Effects(), set()

    def commit_and_look(connection):
        connection.commit()
        seen.update(sql(tmp_path, counts))

    effects.commit = commit_and_look
    async with open_shop(tmp_path, shop.app, effects=effects) as host:
        for name in "ab":
            await install(host, name, TELL)
        await host.emit(shop.created, Cart(1), key="k", delay=999)
    assert seen == {(0, 0), (1, 2)}
