"""Recovery jobs that publish to a real API server, through a proxy that loses and delays."""

import json
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager

import pytest

from hookrun.supervisor import BlockingSupervisor, HookError, read_home, recover_packages
from hookrun.supervisor.plugins import pointers
from support.http import Answer, LoopbackServer
from support.operating import BIN, eventually
from support.packages import ID, release
from support.private_registry import as_toml, private_registry
from support.tls import self_signed


class Job:
    """One recoverer, with a home and a proxy of its own."""

    def __init__(self, rig, folder, proxy):
        self._rig, self._folder = rig, folder
        # The PUTs that changed the plugin's pointer or its fence, and the API server's answers.
        self.puts = []
        self.arrived, self.answered, self.go_on = (threading.Event() for _ in range(3))
        # What becomes of the first of them: "delay" it, "hold" its answer, or "lose" its answer.
        self.mishap = None
        proxy.fallback = self._forward
        self._read = {}
        files = rig.kube.account("hookrun-recover") | {"ca.crt": (folder / "ca.pem").read_text()}
        for name, text in files.items():
            (folder / name).write_text(text)
        self.table = {"server": proxy.url(""), "account": str(folder)}
        self.table["config_map"] = "hookrun-packages"

    @property
    def settings(self):
        return self._rig.registry.settings | {"kubernetes": self.table}

    def run(self):
        home, url = self._folder / "home", self._rig.url
        recovery = recover_packages(home, database=url, settings=self.settings)
        return recovery.safe_to_admit, [row.outcome for row in recovery.outcomes]

    def die_at(self, moment):
        (self._folder / "hookrun.toml").write_text(as_toml(self.settings))
        command = [BIN / "hookctl", "--home", self._folder, "recover", "--packages"]
        with subprocess.Popen(command, env=os.environ | {"HOOKRUN_DATABASE": self._rig.url}) as job:
            try:
                assert moment.wait(60)
            finally:
                job.kill()
        self._rig.sql("DELETE FROM nodes")

    def _forward(self, seen):
        sent = seen.json()["data"] if seen.method == "PUT" else self._read
        changed = [
            key for key in (ID, f"fence.{ID}") if sent.get(key) not in (None, self._read.get(key))
        ]
        mishap = None
        if changed:
            mishap, self.mishap = self.mishap, None
            self.arrived.set()
        if mishap == "delay":
            self.go_on.wait(60)
        headers = {name: seen.headers.get(name, "") for name in ("authorization", "content-type")}
        got = self._rig.kube.api.request(
            seen.method, seen.target, content=seen.body, headers=headers
        )
        if seen.method == "GET":
            self._read = got.json().get("data", {})
        if changed:
            self.puts.append(("pointer" if ID in changed else "fence", got.status_code))
            self.answered.set()
        if mishap == "hold":
            self.go_on.wait(60)
        if mishap == "lose":
            raise ConnectionAbortedError
        return Answer(got.content, got.status_code)


class Rig:
    def __init__(self, kube, postgres, schema, folder, stack):
        self.kube, self.url, self.folder = kube, postgres.url(schema=schema), folder
        self.sql = lambda statement: postgres.sql(f"SET search_path = {schema}; {statement}")
        self.registry = stack.enter_context(private_registry(folder))
        self.threads = stack.enter_context(ThreadPoolExecutor(2))
        self._stack = stack

    def job(self, name, mishap=None):
        (folder := self.folder / name).mkdir()
        proxy = self._stack.enter_context(LoopbackServer(tls=self_signed(folder)[0]))
        job = Job(self, folder, proxy)
        job.mishap = mishap
        self._stack.callback(job.go_on.set)
        return job

    @contextmanager
    def admin(self):
        with BlockingSupervisor(self.folder / "admin", database=self.url) as host:
            yield host

    def stage(self):
        """Leave an install as a node does that dies after staging it."""
        with self.admin() as host:
            host.plugins.install(release(self.folder), approve=True)
        self.sql("DELETE FROM plugins; UPDATE installations SET state = 'staged', deadline = 0")

    def expire(self):
        """Whoever is seeing the install through has run out of time."""
        self.sql("UPDATE installations SET deadline = 0")

    def active(self):
        """The plugins' versions, on which the database and the ConfigMap must agree."""
        plugins = read_home(self.folder / "admin", database=self.url).plugins.list()
        stored = {plugin.id: (plugin.version, plugin.digest) for plugin in plugins}
        published = self.kube.pointers()
        assert list(published) == list(stored)
        assert {id: (it["version"], it["sha256"]) for id, it in published.items()} == stored
        return [version for version, _ in stored.values()]


@pytest.fixture
def rig(kube, postgres, schema, shared_key, tmp_path):
    with kube.client(kube.token("hookrun-recover")) as account:
        eventually(lambda: account.get(f"{kube.path}/configmaps/hookrun-packages").is_success)
    with ExitStack() as stack:
        yield Rig(kube, postgres, schema, tmp_path, stack)


def test_of_two_jobs_that_fetch_side_by_side_one_publishes(rig):
    with rig.admin() as host:
        host.plugins.queue(ID, rig.registry.release(), approve=True)
    in_step, jobs = threading.Barrier(2), [rig.job("a"), rig.job("b")]
    rig.registry.meanwhile = lambda seen: in_step.wait(60)
    ended = sorted(rig.threads.map(Job.run, jobs))
    assert ended == [(True, ["settled"]), (True, ["superseded"])]
    assert [put for job in jobs for put in job.puts if put[1] == 200] == [("pointer", 200)]
    assert rig.active() == ["1.0.0"]


def test_of_two_jobs_that_both_found_an_install_staged_one_publishes(rig, postgres, schema):
    rig.stage()
    jobs = [rig.job("a", "delay"), rig.job("b", "delay")]
    with postgres.connect(schema) as holder, holder.transaction():
        holder.execute("SELECT FROM installations FOR UPDATE")
        running = {rig.threads.submit(job.run): job for job in jobs}
        eventually(lambda: len(postgres.sql("SELECT pid FROM pg_locks WHERE NOT granted")) == 2)
    ending = as_completed(running, 50)
    lost = next(ending)
    assert (lost.result(), running[lost].arrived.is_set()) == ((False, ["retry"]), False)
    for job in jobs:
        job.go_on.set()
    assert (next(ending).result(), rig.active()) == ((True, ["settled"]), ["1.0.0"])


def test_a_job_that_comes_later_neither_publishes_nor_inspects(rig):
    rig.stage()
    winner, loser = rig.job("winner", "delay"), rig.job("loser")
    winning = rig.threads.submit(winner.run)
    assert winner.arrived.wait(60)
    assert (loser.run(), loser.puts) == ((False, ["retry"]), [])
    winner.go_on.set()
    assert winning.result() == (True, ["settled"])
    assert (winner.puts, rig.active()) == ([("pointer", 409), ("pointer", 200)], ["1.0.0"])


def test_a_lost_response_is_made_up_for_by_reading(rig):
    rig.stage()
    job = rig.job("job", "lose")
    assert job.run() == (True, ["settled"])
    assert (job.puts, rig.active()) == ([("pointer", 200)], ["1.0.0"])


def test_a_job_that_died_waiting_for_its_response_has_published(rig):
    rig.stage()
    first, second = rig.job("first", "hold"), rig.job("second")
    first.die_at(first.answered)
    rig.expire()
    assert second.run() == (True, ["settled"])
    assert (second.puts, rig.active()) == ([], ["1.0.0"])


def test_a_dead_jobs_delayed_put_cannot_land_after_its_install_was_abandoned(rig):
    rig.stage()
    first = rig.job("first", "delay")
    first.die_at(first.arrived)
    rig.sql("UPDATE installations SET state = 'failed'")
    assert rig.job("second").run() == (True, [])
    first.go_on.set()
    assert first.answered.wait(60)
    assert (first.puts, rig.active()) == ([("pointer", 409)], [])


@pytest.mark.parametrize("verdict", ["not stored yet", "stored"])
def test_a_slow_publisher_gives_up_once_an_inspector_has_found_nothing(rig, verdict):
    rig.stage()
    slow, inspector = rig.job("slow", "delay"), rig.job("inspector", "hold")
    publishing = rig.threads.submit(slow.run)
    assert slow.arrived.wait(60)
    rig.expire()
    inspecting = rig.threads.submit(inspector.run)
    assert inspector.answered.wait(60)
    order = [(slow, publishing), (inspector, inspecting)]
    for job, running in order if verdict == "not stored yet" else reversed(order):
        job.go_on.set()
        running.result()
    assert inspecting.result() == (True, ["settled"])
    assert (slow.puts, inspector.puts) == ([("pointer", 409)], [("fence", 200)])
    assert rig.active() == []


def test_the_config_map_follows_the_database_whatever_was_written_to_it(rig):
    odd, job = "acme.a-", rig.job("job")
    with rig.admin() as host:
        for tenant in host, host.tenant("Zoë & Co/1"):
            tenant.plugins.install(release(rig.folder, plugin_id=odd), approve=True)
    tampered = {"metadata": {"labels": {"ours": "yes"}}, "data": {odd: "{}", "acme.gone": "{}"}}
    rig.kube.kubectl("patch", "configmap/hookrun-packages", "--patch", json.dumps(tampered))
    assert job.run() == (True, [])
    default, named = rig.kube.pointers().items()
    assert (default[0], default[1]["version"], named[1]["version"]) == (odd, "1.0.0", "1.0.0")
    assert named[0].startswith("tenant.")
    assert named[0].endswith(f".{odd}")
    assert rig.kube.get("configmaps/hookrun-packages")["metadata"]["labels"] == {"ours": "yes"}


def test_pointers_fill_a_config_map_up_to_the_limit_and_past_it_are_refused(rig):
    longest, job = f"{'p' * 39}.{'n' * 100}", rig.job("job")
    with rig.admin() as host:
        host.plugins.install(release(rig.folder, plugin_id=longest, name="Long"), approve=True)
    job.run()
    size = len(longest) + len(rig.kube.get("configmaps/hookrun-packages")["data"][longest])
    fitting = (pointers.DATA_BYTES - size) // (size + len("tenant..") + 32)

    def add_tenants(first, last):
        rig.sql(
            f"""INSERT INTO plugins (
                    id, lock, version, bundle_digest, generation, granted, installed_at, updated_at)
                SELECT prefix || id, lock::JSONB || jsonb_build_object('tenant', prefix), version,
                    bundle_digest, generation, granted, 0, 0
                FROM plugins, generate_series({first}, {last}) AS n,
                    concat('~', md5(n::TEXT), '/') AS prefix WHERE id = '{longest}'"""
        )

    add_tenants(1, fitting)
    assert job.run() == (True, [])
    assert len(rig.kube.pointers()) == fitting + 1
    add_tenants(0, 0)
    with pytest.raises(HookError, match="named_tenants = false") as caught:
        job.run()
    assert caught.value.code == "host.kubernetes_too_many_pointers"
    job.table["named_tenants"] = False
    with rig.admin() as host:
        host.tenant("more").plugins.queue(ID, rig.registry.release(), approve=True)
    assert job.run() == (True, ["settled"])
    assert rig.active() == ["1.0.0"]


def test_a_job_that_cannot_write_the_config_map_says_why_and_begins_no_install(rig):
    rig.stage()
    job = rig.job("job")
    account, token = rig.folder / "job", rig.kube.token("hookrun")

    def failure():
        with pytest.raises(HookError) as caught:
            job.run()
        assert token not in str(caught.value)
        return str(caught.value)

    rig.kube.kubectl("delete", "configmap/hookrun-packages")
    assert "Make it first, with no data. [host.kubernetes_refused]" in failure()
    (account / "token").write_text(f"{token}\r\n")
    assert "needs `get` and `update`" in failure()
    (account / "ca.crt").write_text(rig.kube.ca_file.read_text())
    assert "CERTIFICATE_VERIFY_FAILED" in failure()
    (account / "namespace").write_text("../default")
    assert "its `namespace` is malformed" in failure()
    (unfinished,) = read_home(account, database=rig.url).plugins.unfinished()
    assert unfinished.state == "staged"
