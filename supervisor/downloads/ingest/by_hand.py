"""`import_path`: what is already on disk, taken as if a downloader had reported it."""

import hashlib
import os
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from hookrun.journal.finalize.contents import PARTIAL, is_partial_name
from hookrun.journal.finalize.entries import entry_of
from hookrun.journal.finalize.errors import coded_errors
from hookrun.journal.finalize.folders import is_within
from hookrun.journal.finalize.outcomes import outcomes_of_task, whole_download
from hookrun.journal.finalize.outputs import Outputs
from hookrun.journal.store.finalize import last_committed_row
from hookrun.journal.store.store import Store
from hookrun.journal.store.tasks import list_tasks
from hookrun.protocol.codes import FinalizeCode, IngestCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import FileOutcome, Progress
from hookrun.protocol.inbox import Imported
from hookrun.protocol.tasks import Facts, FinalizeMode, Task, new_task_id
from hookrun.supervisor.downloads.ingest.places import is_beneath, is_system_name, named_folders
from hookrun.supervisor.downloads.ingest.sightings import sight
from hookrun.supervisor.downloads.tasks.admission import admit_path
from hookrun.supervisor.downloads.tasks.intake import Intake
from hookrun.supervisor.downloads.tasks.service import TaskService
from hookrun.supervisor.downloads.tasks.sizes import paths_in
from hookrun.supervisor.settings.ingest import IngestTables
from hookrun.supervisor.tools.locks import KeyedLock
from hookrun.supervisor.tools.threads import Threads


class ByHand:
    def __init__(
        self, store: Store, tasks: TaskService, threads: Threads, turns: KeyedLock
    ) -> None:
        self._store = store
        self._tasks = tasks
        self._threads = threads
        self._turns = turns

    async def run(
        self,
        named: str,
        facts: Facts,
        mode: FinalizeMode,
        tables: IngestTables,
        progress: Callable[[Progress], object] | None,
        *,
        dry_run: bool,
    ) -> Imported:
        path, save_dir = await self._threads.run(_located, named, facts.save_dir, tables)
        facts = replace(facts, save_dir=save_dir)
        intake = await self._threads.run(self._intake, mode, tables)
        async with self._turns.hold(path):
            earlier = await self._threads.run(self._last_task, path)
            if spared := await self._threads.run(self._spared, path, save_dir, earlier):
                return Imported(source=path, files=[spared])
            # An import that would add nothing makes no task, and so tells no webhook.
            if dry_run or earlier:
                seen = await self._tasks.preview(path, facts, mode, progress, intake=intake)
                if dry_run or not any(file.outcome == "placed" for file in seen.files):
                    return Imported(source=path, files=seen.files, warnings=seen.warnings)
            task_id = await self._threads.run(self._task_id, path, facts)
            task = await self._tasks.finalize(
                task_id, path, facts, mode, None, progress, intake=intake
            )
        files = await self._threads.run(lambda: outcomes_of_task(self._store.db, task, None, -1))
        return Imported(source=path, task_id=task.id, files=files, warnings=task.warnings)

    def _intake(self, mode: FinalizeMode, tables: IngestTables) -> Intake:
        named = named_folders(self._tasks.libraries(), tables) if mode == "move" else []
        lasting = [each.path for each in sight(named).values()]
        return Intake(merges=True, may_stay=True, lasting_folders=lasting)

    def _task_id(self, path: str, facts: Facts) -> str:
        """An import that was interrupted, failed or undone is taken up again by the next."""
        download = os.fsencode(f"{path}\0{facts.save_dir}\0{facts.type}")
        stem = f"import-{hashlib.sha256(download).hexdigest()[:12]}"
        match list_tasks(self._store.db, id_prefix=stem, limit=1, newest=True):
            case [last] if last.status == "completed":
                return f"{stem}-{new_task_id()[:8]}"
            case [last]:
                return last.id
        return stem

    def _last_task(self, path: str) -> Task | None:
        db = self._store.db
        found = list_tasks(db, status="completed", spellings=[path], limit=1, newest=True)
        return found[0] if found else None

    def _spared(self, path: str, save_dir: str, earlier: Task | None) -> FileOutcome | None:
        """Why no plugin need be asked: it is no download, is unfinished, or has been converted."""
        with coded_errors():
            info = os.lstat(path)
        whole = whole_download(path, info.st_size)
        if is_system_name(whole.name):
            return replace(whole, outcome="left_out", rule="it belongs to the system")
        if is_partial_name(path) or any(os.path.lexists(path + ending) for ending in PARTIAL):
            return replace(whole, outcome="partial")
        if not (earlier and (row := last_committed_row(self._store.db, earlier.id))):
            return None
        if self._is_second_name(path, save_dir):
            return replace(whole, outcome="left_out", rule="it was made from another download here")
        # Another conversion need not give the same bytes, and would be put beside the first.
        owner = row.source == path and entry_of(row).replacement_owner
        if owner and info.st_mtime_ns // 10**6 <= row.updated_at and os.path.lexists(row.target):
            return replace(whole, outcome="present", target=row.target, plugin_id=owner)
        return None

    def _is_second_name(self, path: str, save_dir: str) -> bool:
        """Or each import of a save folder would sort again what the last one had linked in it."""
        outputs, found = Outputs(self._store.db, path), False
        with coded_errors():
            for file, info in paths_in(path):
                source = outputs.source_of(file, info.st_size)
                if not (source and is_beneath(source, save_dir) and os.path.lexists(source)):
                    return False
                found = True
        return found


def _located(named: str, save_dir: str | None, tables: IngestTables) -> tuple[str, str]:
    """By default the save folder is the one that a report of it would have."""
    # The last name is left for finalize to refuse: a downloader could have made it a link.
    parent, name = os.path.split(admit_path("path", named))
    path = os.path.join(os.path.realpath(parent), name)
    with coded_errors():
        try:
            os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            raise HookError(FinalizeCode.SOURCE_MISSING, f"There is nothing at {named}.") from None
    if save_dir is None:
        known = (os.path.realpath(table.save_dir) for table in tables.values() if table.save_dir)
        holders = filter(partial(is_beneath, path), known)
        return path, max(holders, key=len, default=os.path.dirname(path))
    folder = os.path.realpath(admit_path("save_dir", save_dir))
    if not os.path.isdir(folder):
        advice = f"The save folder {save_dir} does not exist. Mount its disk, or create it."
        raise HookError(IngestCode.SAVE_DIR_MISSING, advice)
    if is_within(folder, path):
        advice = f"{named} is the save folder, or holds it. Name the downloads in it."
        raise HookError(IngestCode.NO_OWN_FOLDER, advice)
    return path, folder
