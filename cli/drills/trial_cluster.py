"""A cluster for one case: a schema of its own, its nodes, and the checks that cases share."""

import os
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Concatenate, Final, ParamSpec, TypeVar

from hookrun.cli.drills.case import TrialSite
from hookrun.cli.drills.node import KEY_FILE, Member, Node
from hookrun.cli.drills.promises import require, wait_until
from hookrun.journal.drivers.postgres.address import DRILL_SCHEMA
from hookrun.journal.store.node_store import patient_driver
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.api.migrating import migrate
from hookrun.supervisor.capabilities.secrets import KEY_BYTES

P = ParamSpec("P")
T = TypeVar("T")

_SETTINGS: Final = {"poll": 0.1, "timeout": 8}


class TrialCluster:
    def __init__(self, url: str, folder: Path, size: int, seed: int, ending: ExitStack) -> None:
        self.url = url
        self.size = size
        self.random = random.Random(seed)
        self.site = TrialSite(folder, folder, folder / "diary")
        self.driver = patient_driver(url)
        self.nodes: list[Node] = []
        self._ending = ending

    def start(
        self, count: int | None = None, *, option: str = "", skew: float = 0, **settings: float
    ) -> list[Node]:
        """By default, as many as are still missing. `settings` are those of `cluster`."""
        first = len(self.nodes)
        numbers = range(first, self.size if count is None else first + count)
        url = with_option(self.url, option) if option else self.url
        for number in numbers:
            node = Node(f"node-{number}", self.site, url, {"cluster": _SETTINGS | settings}, skew)
            self._ending.callback(node.kill)
            self.nodes.append(node)
        for node in self.nodes[first:]:
            node.answer()
        return self.nodes[first:]

    def sql(self, statement: str, *values: object) -> list[Any]:
        return self.driver.reader().execute(statement, values).fetchall()

    def number(self, query: str, *values: object) -> int:
        return int(self.sql(query, *values)[0][0])

    def at_commit(self, table: str, statement: str) -> None:
        """Have the database run this as it commits each change to the table."""
        self.sql(
            f"""CREATE FUNCTION at_commit() RETURNS TRIGGER LANGUAGE plpgsql
                AS $$ BEGIN {statement}; RETURN NULL; END $$"""
        )
        self.sql(
            f"""CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT OR UPDATE ON {table}
                INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION at_commit()"""
        )

    def heard(self) -> Counter[str]:
        return Counter(payload for _, _, payload in self.site.notes("heard"))

    def await_deliveries(self) -> None:
        unfinished = "SELECT count(*) FROM deliveries WHERE finished_at IS NULL"
        wait_until(lambda: not self.number(unfinished), "deliveries are still waiting")

    def check_deliveries(self, *, repeats: int = 0) -> int:
        """Each event that was acknowledged has been delivered. Returns how many those are."""
        self.await_deliveries()
        acknowledged, heard = set(self.site.notes("acknowledged")), self.heard()
        lost = acknowledged - heard.keys()
        require(not lost, f"{len(lost)} of {len(acknowledged)} acknowledged events were lost")
        ids = {id for _, id, _ in self.site.notes("heard")}
        require(len(ids) == len(heard), f"{len(heard)} events were stored as {len(ids)} deliveries")
        again = heard.total() - len(heard)
        require(again <= repeats, f"{again} deliveries were repeated")
        blamed = self.sql(
            """SELECT coalesce(reason, error_code) FROM deliveries
               WHERE status != 'delivered' OR error_code LIKE 'plugin.%'"""
        )
        require(not blamed, f"the plugin was blamed for {len(blamed)} deliveries: {blamed[:1]}")
        return len(acknowledged)


@contextmanager
def trial_cluster(database: str, folder: Path, size: int, seed: int) -> Iterator[TrialCluster]:
    """Whatever schema the URL names is left alone."""
    schema = f"{DRILL_SCHEMA}{os.urandom(6).hex()}"
    url = with_option(database, f"schema={schema}")
    folder.mkdir()
    (folder / KEY_FILE).write_bytes(os.urandom(KEY_BYTES))
    with ExitStack() as ending:
        cluster = TrialCluster(url, folder, size, seed, ending)
        ending.callback(cluster.driver.close_readers)
        _refuse_if_published(cluster)
        migrate(url)
        ending.callback(_drop, cluster, schema)
        yield cluster


def _refuse_if_published(cluster: TrialCluster) -> None:
    if found := cluster.sql("SELECT pubname FROM pg_publication WHERE puballtables"):
        raise HookError(
            HostCode.INVALID_ARGUMENT,
            f"The publication {found[0][0]} would send the drill's tables to its subscribers, and"
            " one that lacks them stops replicating. Name another database on that server.",
        )


def _drop(cluster: TrialCluster, schema: str) -> None:
    statement = f"DROP SCHEMA IF EXISTS {schema} CASCADE"
    try:
        cluster.sql(statement)
    except HookError as error:
        advice = f"{error.message} The drill has left its schema, so run `{statement}`."
        raise HookError(error.code, advice) from None


def with_option(url: str, option: str) -> str:
    """Of two that have one name, the later counts."""
    has_options = "?" in url.rpartition("@")[2]  # The password may have one too.
    return f"{url.strip()}{'&' if has_options else '?'}{option}"


def on_each(
    nodes: list[Node],
    step: Callable[Concatenate[Member, P], Awaitable[T]],
    *args: P.args,
    **named: P.kwargs,
) -> list[T]:
    """On all at once."""
    return [result() for result in [node.begin(step, *args, **named) for node in nodes]]
