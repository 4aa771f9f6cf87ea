"""Runs each benchmark in this folder, or those named, in a process of its own: `make bench`."""

import os
import platform
import subprocess
import sys
from pathlib import Path

names = sys.argv[1:] or sorted(script.stem for script in Path(__file__).parent.glob("[a-z]*.py"))
cores, load = len(os.sched_getaffinity(0)), os.getloadavg()[0]
print(f"Python {platform.python_version()}, {platform.machine()}, {cores} cores, load {load:.1f}")
failed = []
for name in names:
    print(f"\n== {name}", flush=True)
    if subprocess.call([sys.executable, "-m", f"benchmarks.{name}"]):
        failed.append(name)
if failed:
    sys.exit(f"\nThese did not finish: {', '.join(failed)}")
