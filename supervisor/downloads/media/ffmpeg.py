"""`ffmpeg`: probes and jobs, each a confined process that ends with its call."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, Final

from hookrun.protocol.calls.ffmpeg import (
    POLL_SECONDS,
    PROBE_SECONDS,
    ExtractAudio,
    GenerateThumbnail,
    Job,
    JobProgress,
    JobResult,
    Launch,
    MediaInfo,
    MergeStreams,
    Probe,
    Transcode,
)
from hookrun.protocol.codes import FfmpegCode, FileCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.text import well_formed
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.downloads.media.arguments import probe_arguments, recipe_for
from hookrun.supervisor.downloads.media.endings import is_cut_short
from hookrun.supervisor.downloads.media.paths import destination, open_input
from hookrun.supervisor.downloads.media.process import Jail, OutputFile, ProgramExit, name_of
from hookrun.supervisor.downloads.media.program import FfmpegFinder
from hookrun.supervisor.downloads.media.reports import (
    PROBE_BYTES,
    UNREADABLE,
    ProgressReader,
    TruncationReader,
    io_failed,
    media_info,
)
from hookrun.supervisor.files.service import Files
from hookrun.supervisor.files.threads import FileThread
from hookrun.supervisor.runtime.capability import Capability
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import Invocation

_PROBES_PER_PLUGIN: Final = 2
_NOTHING: Final = "wrote nothing: the input may be shorter than `timestampSec`"


class _Reports:
    """A job's newest report, and the polls that are waiting for one."""

    def __init__(self) -> None:
        self.newest: JobProgress | None = None
        self._unread: JobProgress | None = None
        self._polls: set[asyncio.Event] = set()

    def post(self, report: JobProgress) -> None:
        self.newest = self._unread = report
        for poll in self._polls:
            poll.set()

    async def take(self, clock: Clock) -> JobProgress | None:
        if self._unread is None:
            self._polls.add(poll := asyncio.Event())
            timer = clock.call_later(POLL_SECONDS, poll.set)
            try:
                await poll.wait()
            finally:
                timer.cancel()
                self._polls.remove(poll)
        report, self._unread = self._unread, None
        return report


class _Turns:
    """A part of an instance."""

    def __init__(self, _: Instance) -> None:
        # One job can use every core, and two could each fill what is left of a quota.
        self.job = asyncio.Lock()
        self.probe = asyncio.Semaphore(_PROBES_PER_PLUGIN)


class Ffmpeg:
    def __init__(self, program: FfmpegFinder, files: Files, clock: Clock) -> None:
        self._program = program
        self._files = files
        self._clock = clock
        self._jail = Jail(clock, program.libraries)
        self._jobs: dict[tuple[Invocation, str], _Reports] = {}

    def rows(self) -> list[Capability[Any]]:
        row: Callable[..., Capability[Any]] = partial(Capability, permission="ffmpeg")
        return [
            row("ffmpeg.probe", Probe, self._probe),
            row("ffmpeg.transcode", Transcode, self._launch),
            row("ffmpeg.extractAudio", ExtractAudio, self._launch),
            row("ffmpeg.mergeStreams", MergeStreams, self._launch),
            row("ffmpeg.generateThumbnail", GenerateThumbnail, self._launch),
            row("ffmpeg.progress", Job, self._poll),
        ]

    async def _probe(self, invocation: Invocation, args: Probe, _: bytes | None) -> MediaInfo:
        plugin = invocation.plugin
        build = await self._program.build_for(plugin.manifest)
        printed = bytearray()

        def collect(data: bytes) -> None:
            printed.extend(data[: PROBE_BYTES - len(printed)])

        async with (
            invocation.instance.part(_Turns).probe,
            invocation.instance.part(FileThread).holding() as held,
        ):
            try:
                source = await self._open(invocation, held, args.path, probing=True)
            except HookError as error:
                # A plugin that probes every download meets trees too.
                if error.code == FileCode.NOT_A_FILE:
                    return UNREADABLE
                raise
            argv = [build.ffprobe, *probe_arguments(name_of(source))]
            ending = await self._jail.run(argv, collect, timeout=PROBE_SECONDS, inputs=[source])
        if ending.status is None:
            raise HookError(FfmpegCode.PROBE_TIMEOUT, f"probing took over {PROBE_SECONDS} s")
        return media_info(bytes(printed))

    async def _launch(self, invocation: Invocation, job: Launch, _: bytes | None) -> JobResult:
        reports = self._jobs[invocation, job.job] = _Reports()
        try:
            async with invocation.instance.part(_Turns).job:
                path = await self._produce(invocation, job, reports)
        finally:
            self._jobs.pop((invocation, job.job), None)
        return JobResult(output_path=well_formed(path), progress=reports.newest)

    async def _poll(self, invocation: Invocation, args: Job, _: bytes | None) -> JobProgress | None:
        reports = self._jobs.get((invocation, args.job)) or _Reports()
        return await reports.take(self._clock)

    async def _produce(self, invocation: Invocation, job: Launch, reports: _Reports) -> str:
        plugin = invocation.plugin
        build = await self._program.build_for(plugin.manifest)
        thread, folder = (
            invocation.instance.part(FileThread),
            self._files.folder(invocation.instance),
        )
        place = await thread.run(job.output, partial(destination, invocation, folder, job.output))
        room = await thread.run(job.output, place.room)
        recipe, progressed = recipe_for(job), invocation.long_operation()
        errors = TruncationReader()
        async with thread.holding() as held:
            inputs = [await self._open(invocation, held, path) for path in recipe.inputs]
            for path, descriptor in zip(recipe.inputs, inputs, strict=True):
                if _needs_all(job) and await thread.run(path, partial(is_cut_short, descriptor)):
                    raise HookError(FfmpegCode.EXIT_NONZERO, f"the input {path} is cut short")
            draft = await thread.run(
                job.output, lambda: held.enter_context(place.draft(recipe.extension))
            )
            arguments = recipe.arguments(
                [name_of(each) for each in inputs], name_of(draft.descriptor)
            )
            ending = await self._jail.run(
                [build.ffmpeg, *arguments],
                _follower(job, reports, progressed),
                timeout=job.timeout,
                inputs=inputs,
                output=OutputFile(draft.descriptor, room),
                on_busy=progressed,
                on_complaint=errors.feed,
            )
            if ending.status == -signal.SIGXFSZ:
                raise place.full()
            size = await thread.run(job.output, draft.size)
            _check_success(job, ending, size, errors.truncated)
            return await thread.run(job.output, partial(place.keep, draft))

    async def _open(
        self, invocation: Invocation, held: ExitStack, path: str, *, probing: bool = False
    ) -> int:
        folder = self._files.folder(invocation.instance)
        opening = partial(open_input, invocation, folder, path, probing=probing)
        return await invocation.instance.part(FileThread).run(
            path, lambda: held.enter_context(opening()).fileno()
        )


def _follower(
    job: Launch, reports: _Reports, progressed: Callable[[], None]
) -> Callable[[bytes], None]:
    reader = ProgressReader(job.expected_duration_ms)

    def follow(printed: bytes) -> None:
        if report := reader.feed(printed):
            progressed()
            reports.post(report)

    return follow


def _needs_all(job: Launch) -> bool:
    """One frame of a partial download is a whole thumbnail."""
    return not isinstance(job, GenerateThumbnail)


def _check_success(job: Launch, ending: ProgramExit, output_bytes: int, truncated: bool) -> None:
    if ending.status is None:
        problem = f"took over {job.timeout:g} s (timeoutMs)"
    elif ending.status < 0:
        problem = f"was killed by signal {-ending.status}"
    elif not output_bytes and "Nothing was written" in ending.complaint:
        problem = _NOTHING
    elif ending.status or io_failed(ending.complaint):
        problem = f"failed: {ending.complaint}"
    elif not output_bytes:
        problem = _NOTHING
    elif truncated and _needs_all(job):
        problem = f"found the input cut short or damaged: {ending.complaint}"
    else:
        return
    raise HookError(FfmpegCode.EXIT_NONZERO, f"ffmpeg {problem}")
