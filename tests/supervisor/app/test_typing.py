"""An application's own type checker sees through every form of the API."""

import os
import re
import subprocess
import sys

from support.reference import ROOT

APPLICATION = """
from dataclasses import dataclass
from typing import assert_type

from hookrun.supervisor import (
    App, AsyncTenant, BlockingSupervisor, BlockingTenant, Call, Emitted, Rejected, Script,
    Supervisor, connect, connect_blocking,
)

@dataclass
class Cart:
    total: int

shop = App("shop")
discount = shop.hook("discount", Cart, timeout=0.2)
best = shop.hook("best", Cart, returns=int, mode="first")
rates = shop.hook("rates", Cart, returns=str, mode="collect")
offers = shop.hook("offers", Cart, mode="collect")
cheapest = shop.hook("cheapest", Cart, mode="first")
validate = shop.hook("validate", Cart, returns=None, mode="collect", on_failure="stop")
created = shop.event("created", Cart)

@shop.function("carts.get", permission="carts.read")
def get_cart(call: Call, id: int) -> Cart:
    assert_type(call.tenant, str | None)
    return Cart(id)

async def awaited(cart: Cart) -> None:
    async with Supervisor("home", app=shop) as host:
        acme: AsyncTenant = host.tenant("acme")
        await acme.plugins.install(Script("acme.a", "", hosts=["a.example"]), approve=True)
        assert_type((await host.run(discount, cart)).value, Cart)
        assert_type((await acme.run(best, cart)).value, int | None)
        assert_type((await connect("home").run(rates, cart)).value, list[str])
        assert_type(await acme.emit(created, cart, key="1"), Emitted)
        await acme.run(validate, "cart")  # wrong
        await acme.remove()

def blocking(cart: Cart) -> None:
    with BlockingSupervisor("home", app=shop) as host:
        acme: BlockingTenant = host.tenant("acme")
        assert_type(acme.run(discount, cart).value, Cart)
        assert_type(host.run(offers, cart).value, list[Cart])
        assert_type(connect_blocking("home").run(cheapest, cart).value, Cart | None)
        assert_type(get_cart(Call(None, "acme.a"), 1), Cart)
        try:
            acme.run(discount, cart).value.totl  # wrong
        except Rejected as veto:
            assert_type(veto.reason, str)
        acme.emit(created, 7)  # wrong
"""


def test_mypy_knows_a_results_value_and_refuses_a_wrong_one(tmp_path):
    # mypy cannot follow an editable install's mapping of folders.
    (package := tmp_path / "site/hookrun").mkdir(parents=True)
    for name in ("protocol", "journal", "supervisor"):
        (package / name).symlink_to(ROOT / name)
    (tmp_path / "shop.py").write_text(APPLICATION)
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "shop.py"],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": str(package.parent)},
        capture_output=True,
        text=True,
        check=False,
    )
    refused = {int(line) for line in re.findall(r"^shop.py:(\d+): error", done.stdout, re.M)}
    lines = enumerate(APPLICATION.split("\n"), 1)
    assert refused == {at for at, line in lines if "# wrong" in line}, done.stdout + done.stderr
