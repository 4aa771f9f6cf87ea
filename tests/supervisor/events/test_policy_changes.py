"""Each policy change, at each moment of a delivery, through the public API and a real worker."""

import itertools

import pytest

from hookrun.supervisor import BlockingSupervisor
from support.clock import ManualClock
from support.subscribers import World, states, subscriber

numbers = itertools.count()
MOMENTS = ["before the claim", "before the side effect", "before the receipt"]


@pytest.fixture(scope="module")
def shared(module_folder):
    world, home = World(), module_folder / "home"
    # With one delivery worker, a held plugin keeps every other's rows from being claimed.
    settings = {"delivery": {"workers": 1}}
    with BlockingSupervisor(
        home, settings=settings, commands=world.commands, clock=ManualClock()
    ) as host:
        yield host, world


class Case:
    def __init__(self, host, world, folder):
        self.host, self.world, self.folder = host, world, folder
        self.id = f"acme.p{next(numbers)}"

    def install(self, version="1.0.0", **options):
        folder = subscriber(self.folder, self.id, version)
        self.host.plugins.install(folder, approve=True, **options)

    def end_task(self):
        self.host.fail(f"task-{next(numbers)}", save_dir=self.folder)

    def block_the_worker(self):
        self.host.plugins.install(subscriber(self.folder, "acme.blocker"), approve=True)
        self.host.plugins.disable(self.id)
        hold = self.world.hold("acme.blocker", "before")
        self.end_task()
        hold.wait()
        self.host.plugins.enable(self.id)
        return hold

    def reach(self, moment):
        if moment == "before the claim":
            self.block_the_worker()
            self.end_task()
            assert self.states() == [("pending", 0)]
        else:
            hold = self.world.hold(self.id, "after" if moment == "before the receipt" else "before")
            self.end_task()
            hold.wait()

    def settle(self):
        self.world.release_all()
        assert self.host.deliveries.drain(20).remaining == 0

    def states(self):
        return states(self.host.deliveries.list(plugin_id=self.id))

    @property
    def effects(self):
        return self.world.effects[self.id]


@pytest.fixture
def case(shared, tmp_path):
    case = Case(*shared, tmp_path)
    yield case
    case.world.release_all()
    for plugin in case.host.plugins.list():
        case.host.plugins.uninstall(plugin.id)


# The reason that each change leaves, how to make it, and how to undo it.
ENDINGS = {
    "disabled": (
        lambda case: case.host.plugins.disable(case.id),
        lambda case: case.host.plugins.enable(case.id),
    ),
    "quarantined": (
        lambda case: case.host.plugins.quarantine(case.id),
        lambda case: case.host.plugins.release(case.id),
    ),
    "permission_revoked": (
        lambda case: case.host.plugins.revoke(case.id, "http"),
        lambda case: case.host.plugins.grant(case.id, "http"),
    ),
    "uninstalled": (lambda case: case.host.plugins.uninstall(case.id), Case.install),
    "superseded": (lambda case: case.install("2.0.0"), lambda case: None),
}


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("reason", ENDINGS)
@pytest.mark.guarantee(id="H25", holds=False)
def test_a_change_that_ends_a_delivery_says_why_and_only_a_replay_revives_it(case, reason, moment):
    change, undo = ENDINGS[reason]
    case.install()
    case.reach(moment)
    change(case)
    assert case.states() == [(reason, 0)]
    undo(case)
    case.settle()
    [letter] = case.host.deliveries.list(plugin_id=case.id)
    assert (letter.status, letter.category) == ("dead_letter", "plugin.post.permanent")
    assert len(case.effects) == (moment == "before the receipt")

    upgraded = reason == "superseded"
    [replayed] = case.host.deliveries.replay(letter.id, upgrade=upgraded).ids
    case.settle()
    assert (replayed == letter.id) is not upgraded
    assert case.host.deliveries.get(replayed).status == "delivered"
    assert case.effects[-1]["id"] == replayed
    assert case.effects[-1]["version"] == ("2.0.0" if upgraded else "1.0.0")


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("change", ["grant", "revoke"])
@pytest.mark.guarantee(id="H25", holds=True)
def test_an_optional_permission_counts_only_if_held_both_then_and_now(case, change, moment):
    case.install(grants=["storage"] if change == "revoke" else [])
    case.reach(moment)
    getattr(case.host.plugins, change)(case.id, "storage")
    case.settle()

    assert case.states() == [("delivered", 1)], "the aborted attempt is not counted"
    earlier = [change == "revoke"] if moment == "before the receipt" else []
    assert [effect["stores"] for effect in case.effects] == [*earlier, False]
    assert len({effect["event"] for effect in case.effects}) == 1
    case.end_task()
    case.settle()
    assert case.effects[-1]["stores"] is (change == "grant")


def test_a_change_retires_nothing_that_was_delivered_earlier_in_the_turn(case):
    case.install()
    blocker = case.block_the_worker()
    third = case.world.hold(case.id, "before", skip=2)
    for _ in range(4):
        case.end_task()
    blocker.release()
    third.wait()
    case.host.plugins.quarantine(case.id)
    assert case.states() == [("delivered", 1)] * 2 + [("quarantined", 0)] * 2
