import asyncio
import inspect
import os
from dataclasses import asdict
from types import SimpleNamespace

import pytest
from hypothesis import settings

from hookrun.journal.writer import writer as writer_module
from support.clock import ManualClock

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run each `async def` test on a loop of its own."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    asyncio.run(
        test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters})
    )
    return True


def pytest_collection_modifyitems(config, items):
    if not os.environ.get("HOOKRUN_BUILTINS"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("builtins")])
        items[:] = [item for item in items if not item.get_closest_marker("builtins")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything, so a skip there is a hole."""
    report = yield
    if report.skipped and os.environ.get("HOOKRUN_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"HOOKRUN_NO_SKIPS is set, but the test skipped: {report.longrepr}"
    return report


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def patience(monkeypatch):
    """Call it to set how many seconds a write is waited for."""
    limits = SimpleNamespace(**asdict(writer_module.WriterLimits()) | {"busy_wait": 60})
    monkeypatch.setattr(writer_module, "WriterLimits", lambda: limits)
    return lambda seconds: vars(limits).update(queue_wait=seconds, commit_wait=seconds)
