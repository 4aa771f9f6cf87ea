"""What a finalize costs on the direct rename route, beside the least that it could.

Run it with `python tests/benchmarks/finalize.py [file] [tree] [entries]`. It works in the
temporary folder, so set TMPDIR to measure another volume. Each figure has a process of its own.
"""

import hashlib
import os
import resource
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from hookrun.supervisor import BlockingSupervisor

MIB = 1024 * 1024


def write_file(path):
    block = os.urandom(MIB)
    with path.open("wb") as file:
        for _ in range(1024):
            file.write(block)


def write_tree(root, entries, size):
    per_folder, data = 1000, os.urandom(size)
    for number in range(entries // per_folder):
        folder = root / f"folder-{number}"
        folder.mkdir(parents=True)
        for name in range(per_folder - 1):
            with open(f"{folder}/file-{name}.bin", "wb", buffering=0) as file:
                file.write(data)


def sync_and_hash(path):
    """The seconds that a plain walk takes."""
    began = time.perf_counter()
    walked = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    for name in walked if path.is_dir() else [path]:
        with open(name, "rb", buffering=0) as file:
            os.fsync(file.fileno())
            digest = hashlib.sha256()
            while chunk := file.read(MIB // 16):
                digest.update(chunk)
    return time.perf_counter() - began


def finalize(path):
    """Seconds, the peak memory in MB, and how much of that the finalize added."""
    with BlockingSupervisor(path.parent / "home") as host:
        idle, began = peak_mb(), time.perf_counter()
        host.finalize("benchmark", path, save_dir=path.parent / "save")
        seconds = time.perf_counter() - began
        assert host.journal.list(finished=True)[0].route == "rename"
    return seconds, peak_mb(), peak_mb() - idle


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def on_fresh(write, measure):
    scratch = Path(tempfile.mkdtemp(prefix="hookrun-benchmark-"))
    try:
        # What the last round deleted must not be this round's to flush.
        os.sync()
        write(scratch / "download")
        with ProcessPoolExecutor(1) as process:
            return process.submit(measure, scratch / "download").result()
    finally:
        shutil.rmtree(scratch)


def compare(title, write, rounds, goal):
    pairs = [(on_fresh(write, sync_and_hash), on_fresh(write, finalize)) for _ in range(rounds)]
    plain = statistics.median(seconds for seconds, _ in pairs)
    ours = statistics.median(seconds for _, (seconds, _, _) in pairs)
    added = max(memory for _, (_, _, memory) in pairs)
    print(
        f"{title}: {ours:.2f} s, {ours / plain:.2f}x the {plain:.2f} s of a sync and a hash "
        f"(goal: at most {goal}x), in {added:.0f} MB more than an idle supervisor"
    )


def entries():
    seconds, peak, _ = on_fresh(lambda root: write_tree(root, 1_000_000, 0), finalize)
    print(f"1,000,000 entries: {seconds:.1f} s, {peak:.0f} MB at the peak (goal: under 500 MB)")


BENCHMARKS = {
    "file": lambda: compare("1 GiB file", write_file, 3, 2.3),
    "tree": lambda: compare("100,000 files", lambda root: write_tree(root, 100_000, 1024), 1, 0.75),
    "entries": entries,
}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[chosen]()
