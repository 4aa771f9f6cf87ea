import asyncio
import gc
import inspect
import os
import traceback
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings
from msgspec.structs import replace

from hookrun.journal.writer import writer as writer_module
from hookrun.supervisor.api import reloading
from support.clock import ManualClock
from support.postgres import Server
from support.thorough import THOROUGH

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The tests in these run on SQLite, and again on PostgreSQL.
ON_BOTH_DATABASES = (
    "journal/store/test_bounds.py",
    "journal/store/test_statements.py",
    "journal/writer/test_authority.py",
    "journal/writer/test_writer.py",
    "supervisor/app/test_events.py",
    "supervisor/capabilities/test_storage.py",
    "supervisor/console/test_reports.py",
    "supervisor/downloads/tasks/test_lifecycle.py",
    "supervisor/events/test_application.py",
    "supervisor/events/test_quotas.py",
    "supervisor/net/test_cookies.py",
    "supervisor/plugins/test_policies.py",
)
if THOROUGH:
    ON_BOTH_DATABASES += (
        "cli/operating/test_reports.py",
        "journal/finalize/test_undo.py",
        "supervisor/app/test_hooks.py",
        "supervisor/app/test_scripts.py",
        "supervisor/app/test_tenants.py",
        "supervisor/capabilities/test_config.py",
        "supervisor/console/test_pages.py",
        "supervisor/downloads/hooks/",
        "supervisor/events/",
        "supervisor/plugins/test_configuration.py",
        "supervisor/plugins/test_consent.py",
        "supervisor/plugins/test_install.py",
        "supervisor/plugins/test_job.py",
        "supervisor/plugins/test_signatures.py",
        "supervisor/plugins/test_upgrade.py",
    )
_PASSING_ON = ("hookrun.journal.", "contextlib", __name__)
# No test may reach the database of whoever runs them.
os.environ.pop("HOOKRUN_DATABASE", None)
os.environ.pop("HOOKRUN_SETTINGS_FILE", None)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """The tests spend a third of their time waiting for other processes and for the disk."""
    return len(os.sched_getaffinity(0)) + 1


def pytest_generate_tests(metafunc):
    test = metafunc.definition
    place = test.path.relative_to(Path(__file__).parent).as_posix()
    if place.startswith(ON_BOTH_DATABASES) and not test.get_closest_marker("sqlite_only"):
        metafunc.parametrize("database", ["sqlite", "postgres"], indirect=True)


@pytest.fixture(scope="module")
def database(request):
    """Which of the two a supervisor gets, unless it is told."""
    return getattr(request, "param", "sqlite")


@pytest.fixture(autouse=True)
def _installation(request, database):
    if database == "postgres":
        _default_to(request.getfixturevalue("cluster_url"), request.getfixturevalue("monkeypatch"))


@pytest.fixture(scope="module")
def module_folder(request, database, tmp_path_factory):
    """For a supervisor that a file's tests share, so that there is one on each database."""
    folder = tmp_path_factory.mktemp("shared")
    if database == "sqlite":
        yield folder
        return
    server = request.getfixturevalue("postgres")
    with server.schema() as schema, pytest.MonkeyPatch.context() as monkeypatch:
        _share_key(folder, monkeypatch)
        _default_to(server.url(schema=schema), monkeypatch)
        yield folder


def _default_to(url, monkeypatch):
    monkeypatch.setenv("HOOKRUN_DATABASE", url)
    monkeypatch.setattr(reloading, "load_settings", _with_a_shared_volume)


def _with_a_shared_volume(file, overrides, load=reloading.load_settings):
    """It is where a home that is alone keeps its plugins' files."""
    loaded = load(file, overrides)
    return replace(loaded, cluster=replace(loaded.cluster, shared_volume=str(file.parent / "data")))


@pytest.fixture(scope="session")
def postgres():
    with Server() as server:
        yield server


@pytest.fixture
def schema(postgres):
    with postgres.schema() as name:
        yield name


@pytest.fixture
def cluster_url(postgres, schema, shared_key, monkeypatch):
    """A new installation. The test fails if the supervisor waits for it on an event loop."""
    from hookrun.journal.drivers.postgres.session import Session

    def sync(session, real=Session.sync):
        if asyncio._get_running_loop():
            modules = (frame.f_globals["__name__"] for frame, _ in traceback.walk_stack(None))
            asker = next(name for name in modules if not name.startswith(_PASSING_ON))
            blocking.append(asker)
        real(session)

    blocking = []
    monkeypatch.setattr(Session, "sync", sync)
    yield postgres.url(schema=schema)
    assert not [module for module in blocking if module.startswith("hookrun.")]


@pytest.fixture
def shared_key(tmp_path_factory, monkeypatch):
    return _share_key(tmp_path_factory.mktemp("key"), monkeypatch)


def _share_key(folder, monkeypatch):
    (file := folder / "shared.key").write_bytes(os.urandom(32))
    monkeypatch.setenv("HOOKRUN_SECRET_KEY_FILE", str(file))
    return file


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


def pytest_collection_finish():
    # Or every full collection walks the thousands of test items again.
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything, so a skip there is a hole."""
    report = yield
    if report.skipped and os.environ.get("HOOKRUN_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"HOOKRUN_NO_SKIPS is set, but the test skipped: {report.longrepr}"
    return report


# A whole file may skip, too.
pytest_make_collect_report = pytest_runtest_makereport


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def no_gc():
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def patience(monkeypatch):
    """Call it to set how many seconds a write is waited for."""
    limits = SimpleNamespace(**asdict(writer_module.WriterLimits()) | {"busy_wait": 60})
    monkeypatch.setattr(writer_module, "WriterLimits", lambda: limits)
    return lambda seconds: vars(limits).update(queue_wait=seconds, commit_wait=seconds)
