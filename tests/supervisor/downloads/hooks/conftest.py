import pytest

from hookrun.supervisor import BlockingSupervisor
from support.actors import PRE_HOOKS, Cast, actor

# The ids sort against the roles, so that only the roles can explain the order.
ROLES = {
    "zz.resolve": "resolve",
    "yy.enrich": "enrich",
    "yy.powerless": "enrich",
    "xx.process": "post-process",
    "aa.audit": "audit",
}


@pytest.fixture(scope="module")
def troupe(module_folder):
    folder, cast = module_folder, Cast()
    with BlockingSupervisor(
        folder / "home",
        settings={"workers": {"breaker_threshold": 100}},
        commands=cast.commands,
        source_policy=lambda url: "banned" not in url,
    ) as host:
        for plugin_id, role in ROLES.items():
            more = {"permissions": []} if plugin_id == "yy.powerless" else {}
            host.plugins.install(actor(folder, plugin_id, role, PRE_HOOKS, **more), approve=True)
        yield host, cast


@pytest.fixture
def host(troupe):
    return troupe[0]


@pytest.fixture
def cast(troupe):
    troupe[1].clear()
    return troupe[1]
