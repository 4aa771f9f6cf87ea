"""Leaves a report in a home's inbox.

Beside an owner this is all that an adapter runs, so it imports neither msgspec nor the runtime.
"""

import os
from collections.abc import Mapping
from contextlib import suppress

from hookrun.journal import inbox
from hookrun.journal.effects.seam import Effects
from hookrun.supervisor.home import Home


def drop_report(home: str | os.PathLike[str], fields: Mapping[str, str]) -> bool:
    """Returns once the report is on disk: True if an owner is watching, and so will act on it."""
    places, fields = Home(home), dict(fields)
    # The operator wrote this one. The other paths are the downloader's, and mean what they say.
    fields["save_dir"] = os.path.expanduser(fields.get("save_dir", ""))
    with suppress(FileNotFoundError):
        fields["cwd"] = os.getcwd()
    try:
        inbox.drop(places.inbox, fields, Effects())
    except OSError:
        _make_inbox_and_drop(places, fields)
    return inbox.is_watched(places.inbox)


def _make_inbox_and_drop(home: Home, fields: dict[str, str]) -> None:
    from hookrun.protocol.codes import IngestCode
    from hookrun.protocol.errors import HookError, exhaustion

    try:
        from hookrun.journal.store.folder import prepare_folder

        prepare_folder(home.root)
        inbox.prepare(home.inbox, Effects())
        inbox.drop(home.inbox, fields, Effects())
    except (OSError, HookError) as error:
        problem = f"{fields} could not be left in {home.inbox}: {error}"
        passing = exhaustion(error) is not None
        raise HookError(IngestCode.INBOX_UNUSABLE, problem, retryable=passing) from error
