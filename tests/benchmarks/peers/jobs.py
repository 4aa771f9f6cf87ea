"""The work that hookrun and its peers are all given, and how their figures are compared."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Job:
    # A plugin, without its imports.
    source: str
    # What it makes of a URL, and the metadata that it leaves.
    effect: Callable[[str], tuple[str, dict]]
    urls: list[str]
    # The plugins that each URL passes through. With none, each URL activates one of its own.
    chain: int = 1
    stored: dict = field(default_factory=dict)
    # The share of the calls that only warm up.
    warm_up: float = 0.4

    def expected(self, url):
        metadata = []
        for _ in range(self.chain or 1):
            url, own = self.effect(url)
            metadata.append(own)
        return [[url], metadata]

    def block(self, seconds, outputs, kib=0):
        assert outputs == [self.expected(url) for url in self.urls], "a wrong output"
        return Block(seconds[int(len(seconds) * self.warm_up) :], kib)


@dataclass
class Block:
    seconds: list[float]
    # What the block added to the proportional set size of all its processes.
    kib: float = 0

    def __add__(self, other):
        return Block(self.seconds + other.seconds, (self.kib + other.kib) / 2)

    @property
    def p50(self):
        return statistics.median(self.seconds)

    @property
    def p99(self):
        return statistics.quantiles(self.seconds, n=100)[98]


def abba(*sides):
    """Run each side twice, in mirrored order, so that a drift in speed hits all alike."""
    first = [side() for side in sides]
    second = [side() for side in reversed(sides)]
    return [one + other for one, other in zip(first, reversed(second), strict=True)]


async def timed(call, urls, keep=lambda output: output):
    seconds, outputs = [], []
    for url in urls:
        began = time.perf_counter()
        output = await call(url)
        seconds.append(time.perf_counter() - began)
        outputs.append(keep(output))
    return seconds, outputs


def report(title, ours, theirs, target=None, unit="us"):
    scale = {"us": 1e6, "ms": 1e3, "MB": 1, "KB": 1}[unit]
    ratio = ours / theirs
    verdict = "" if target is None else f"{'met' if ratio <= target else 'MISSED'}: {target:g}x"
    figures = f"{ours * scale:9.1f} {unit} against {theirs * scale:9.1f}"
    print(f"{title:<52}{figures} {ratio:6.2f}x  {verdict}".rstrip(), flush=True)
