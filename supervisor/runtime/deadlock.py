"""Whether a nested call could ever be served, judged on the wait-for graph over lanes."""

from collections.abc import Collection, Mapping

# For each plugin whose running entry has calls outstanding, the plugins that it is calling.
Waits = Mapping[str, Collection[str]]


def closes_cycle(waits: Waits, caller: str, callee: str) -> bool:
    seen, frontier = {callee}, [callee]
    while frontier:
        for awaited in waits.get(frontier.pop(), ()):
            if awaited not in seen:
                seen.add(awaited)
                frontier.append(awaited)
    return caller in seen


def starves(waits: Waits, holders: Collection[str]) -> bool:
    """With every slot taken: whether each holder waits, at some remove, on a plugin without one.

    One holder that waits on nothing will finish, and its slot unblocks the rest.
    """
    return all(waits.get(holder) for holder in holders)
