"""How a plan's cost grows with its files, and how much of a pack is read to link it.

Run it with `PYTHONPATH=tests python -m benchmarks.plans [growth] [pack] [--scale FRACTION]`. It
works in the temporary folder, so set TMPDIR to measure another volume.
"""

import argparse
import os
import re
import statistics
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.finalize import on_fresh

from hookrun.supervisor import BlockingSupervisor
from support.plugins import write_plugin

PLANNER = """
hooks.beforeFinalize(async () => {
  const files = await plan.files();
  await plan.decide(files.map(({id, path}) => ({
    file: id, library: "tv", rule: "episode",
    path: `Show ${id % 97}/Season ${Math.floor(id / 1000)}/${path.split("/").pop()}`,
  })));
});
"""
ROUNDS = 3
EPISODES = 20


def write_pack(root, files, size):
    """Each file has bytes of its own. The rest of it is a hole, so a large pack takes no room."""
    root.mkdir()
    for number in range(files):
        with (root / f"Some.Show.E{number:05}.1080p.WEB-DL.mkv").open("wb") as file:
            file.write(os.urandom(1024))
            file.truncate(size)


@contextmanager
def planning_host(folder):
    """Its plugin has already placed one file, so that starting it is not measured."""
    (folder / "tv").mkdir()
    settings = {"libraries": {"tv": {"path": folder / "tv"}}}
    hooks, permissions = {"beforeFinalize": "post-process"}, ["fs.task.write", "library.tv"]
    with BlockingSupervisor(folder / "home", settings=settings) as host:
        planner = write_plugin(folder, "acme.plan", PLANNER, hooks=hooks, permissions=permissions)
        host.plugins.install(planner, approve=True)
        (folder / "first").write_text("first")
        host.finalize("first", folder / "first", save_dir=folder)
        yield host


def family(pid):
    """The process and all that it has started."""
    yield pid
    for thread in Path(f"/proc/{pid}/task").iterdir():
        for child in (thread / "children").read_text().split():
            yield from family(child)


def total(file, field):
    texts = (Path(f"/proc/{pid}/{file}").read_text() for pid in family(os.getpid()))
    return sum(int(re.search(rf"{field}:\s+(\d+)", text)[1]) for text in texts)


def cost_of(work):
    """Seconds, the MB that it added to the peaks of all processes, and the bytes that they read."""
    for pid in family(os.getpid()):
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # The peak starts again from here.
    kib, read, began = total("status", "VmHWM"), total("io", "rchar"), time.perf_counter()
    work()
    seconds = time.perf_counter() - began
    return seconds, (total("status", "VmHWM") - kib) * 1024 / 1e6, total("io", "rchar") - read


def costs(jobs, pack):
    options = {"save_dir": pack.parent, "mode": "link"}
    with planning_host(pack.parent) as host:
        work = {
            "preview": lambda: host.preview(pack, **options),
            "link": lambda: host.finalize("pack", pack, **options),
            "link again": lambda: host.finalize("again", pack, **options),
            "undo": lambda: host.undo("pack"),
        }
        found = {}
        for job in jobs:
            found[job] = cost_of(work[job])
            links = 2 if job.startswith("link") else 1
            assert {file.stat().st_nlink for file in pack.iterdir()} == {links}
    return found


def growth(scale):
    few, many = round(1000 * scale), round(10_000 * scale)

    def medians(files, jobs):
        write = partial(write_pack, files=files, size=1024)
        runs = [on_fresh(write, partial(costs, jobs)) for _ in range(ROUNDS)]
        return {
            job: [statistics.median(run[job][part] for run in runs) for part in (0, 1)]
            for job in jobs
        }

    small, large = (medians(files, ["link", "link again", "undo"]) for files in (few, many))
    for job in small:
        print(
            f"{job}, {few:,} to {many:,} files: {small[job][0]:.2f} s to {large[job][0]:.2f} s, "
            f"{large[job][0] / small[job][0]:.1f}x (goal: about 10x or less)"
        )
    # Later jobs reuse the memory that the first has freed.
    (_, less), (_, more) = small["link"], large["link"]
    print(
        f"link, memory added: {less:.1f} MB to {more:.1f} MB, "
        f"or {(more - less) / (many - few) * 1e3:.1f} kB for each further file"
    )


def pack(scale):
    size = round(20e9 * scale / EPISODES)
    write = partial(write_pack, files=EPISODES, size=size)
    for job, (seconds, _, read) in on_fresh(write, partial(costs, ["preview", "link"])).items():
        print(
            f"{job} of a {size * EPISODES / 1e9:g} GB pack: {seconds:.1f} s, reading its bytes "
            f"{read / (size * EPISODES):.3f} times (goal: {'at most 1' if job == 'link' else 0})"
        )


BENCHMARKS = {"growth": growth, "pack": pack}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=BENCHMARKS)
    parser.add_argument("--scale", type=float, default=1)
    arguments = parser.parse_args()
    for chosen in arguments.names:
        BENCHMARKS[chosen](arguments.scale)
