"""Dead letters that nobody means to replay."""

import asyncio

from hookrun.supervisor import Supervisor
from support.console import CREATED, SHOP, erp


async def test_more_than_one_write_takes_are_discarded_and_their_keys_still_count(tmp_path):
    async with Supervisor(tmp_path, app=SHOP) as host:
        await host.plugins.install(erp(), approve=True)
        await asyncio.gather(*(host.emit(CREATED, {}, key=f"{n}", delay=3600) for n in range(501)))
        await host.plugins.disable("acme.erp")
        assert await host.deliveries.discard([]) == 0
        assert await host.deliveries.discard(reason="expired") == 0
        assert await host.deliveries.discard(reason="disabled") == 501
        await host.plugins.enable("acme.erp")
        assert (await host.emit(CREATED, {}, key="7")).repeated
        assert await host.deliveries.list() == []
