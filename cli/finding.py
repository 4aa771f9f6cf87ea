"""The task that a person means by an id, the start of one, or a path."""

from functools import partial
from typing import Final

from hookrun.cli.output import say
from hookrun.supervisor import BlockingClient, HookError, Task

_MOST_NAMED: Final = 5


def find_task(host: BlockingClient, named: str, *, to_undo: bool = False) -> str:
    """Returns its id. Of several tasks for a path it takes the newest, and names the others.

    For an undo only completed tasks count, and none is picked from several.
    """
    try:
        return host.tasks.get(named).id
    except HookError as error:
        # A path may hold what no id can.
        may_be_id = error.code == "host.unknown_task"
        if not (may_be_id or (named and error.code == "host.invalid_argument")):
            raise
    search = partial(host.tasks.list, limit=_MOST_NAMED + 2, newest=True)
    found = search(path=named, status="completed" if to_undo else None)
    if found[1:] and not to_undo:
        say(f"Earlier tasks for this path: {_listed(found[:-1])}.")
        return found[-1].id
    if may_be_id and not found:
        found = search(id_prefix=named)
    if len(found) == 1:
        return found[0].id
    if found:
        advice = f"{named!r} could mean several tasks: {_listed(found)}. Name one."
        raise HookError("host.invalid_argument", advice)
    kind = "completed task" if to_undo else "task"
    advice = f"No {kind} has {named!r} as its id, the start of it, or a path of its files."
    raise HookError("host.unknown_task", f"{advice} `hookctl tasks list` shows the ids.")


def _listed(tasks: list[Task]) -> str:
    ids = ", ".join(task.id for task in tasks[::-1][:_MOST_NAMED])
    return f"{ids} and more" if len(tasks) > _MOST_NAMED else ids
