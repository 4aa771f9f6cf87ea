import threading

from support.soak import soak
from support.soak_owners import ENDINGS, soak_owners


async def test_calls_among_faults_never_cross_hang_or_leak(tmp_path):
    threads = threading.active_count()
    seen, (warm, *_, last) = await soak(tmp_path, calls=1500, seed=1, plugins=8, rounds=5)

    assert seen["answered"] > 400
    assert {"ran", "emitted", "cancelled", "kill", "grant", "plugin.hook.timeout"} <= seen.keys()
    assert (last.descriptors, last.processes) == (warm.descriptors, warm.processes)
    assert last.threads <= warm.threads
    assert last.threads - threads <= 4, "a thread is kept for each plugin"
    # Breakers hold their last errors, so the count wanders by some hundreds.
    assert last.objects - warm.objects < 1100, "an object is kept for each call"


def test_changes_of_owner_lose_double_and_cross_no_event(tmp_path):
    seen = soak_owners(tmp_path, changes=len(ENDINGS), seed=1)
    assert {*ENDINGS, "ran", "emitted"} <= seen.keys()
