"""What a write may lock, so that nodes wait for each other only where they meet.

A batch takes all the locks of its writes at its start, in one order. Where a function takes a key,
the prefix of the key's tenant does as well.
"""

from typing import Final

from hookrun.journal.writer.operation import Lock, Locks
from hookrun.protocol.keys import tenant_of

# Installs, archives, and the counters of generations and revisions. Changes are rare.
CHANGES: Final = Lock("changes")
CLOCK: Final = Lock("clock")
REPORTS: Final = Lock("reports")
SWEEP: Final = Lock("sweep")
ORPHANS: Final = Lock("orphans")
OLD_INVOCATIONS: Final = Lock("old invocations")


def queue(key: str) -> Lock:
    """A tenant's events, deliveries, quotas and leases."""
    return Lock(f"queue {tenant_of(key)}")


def policy(key: str) -> Lock:
    """Shared by the writes that rely on a tenant's plugins staying as they are."""
    return Lock(f"policy {tenant_of(key)}", shared=True)


def change(key: str) -> Locks:
    """For changing a tenant or one of its plugins, which may retire deliveries."""
    return CHANGES, Lock(policy(key).name), queue(key)


def data(key: str) -> Lock:
    """One plugin's storage and cookies."""
    return Lock(f"data {key}")


def task(task_id: str) -> Lock:
    return Lock(f"task {task_id}")
