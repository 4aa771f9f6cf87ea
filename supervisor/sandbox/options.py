"""What a sandbox is made with, checked once."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Final, TypedDict

import msgspec

from hookrun.protocol import limits
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.hosts import HostPattern, as_pattern
from hookrun.protocol.mismatch import mismatch
from hookrun.protocol.runs import LONGEST_TIMEOUT
from hookrun.supervisor.app.declarations import App
from hookrun.supervisor.app.functions import Function
from hookrun.supervisor.settings.network import NetworkSettings

TIMEOUT: Final = 1.0
MAX_CALLS: Final = 1000
MEMORY_MB: Final = 64
CODE_BYTES: Final = 8 * limits.MIB
# The web APIs that every worker starts with take part of its heap.
_MEMORY_RANGE: Final = 4, 4096

Body = Callable[..., Any]


class SandboxOptions(TypedDict, total=False):
    """The keywords of `Sandbox`, `BlockingSandbox` and `evaluate`."""

    # By name, or just the functions, which then keep their own names.
    functions: Mapping[str, Body] | Iterable[Body] | None
    timeout: float
    # For the top level of `source`. By default it is `timeout`, and at least a second.
    load_timeout: float
    max_calls: int
    memory_mb: int
    # The most JSON in one call's arguments or variables, and in its result.
    max_bytes: int
    hosts: Iterable[str] | None
    # The keys of a home's `network` table. Here `private` is "deny" by default.
    network: Mapping[str, Any] | None
    require_confinement: bool


@dataclass(frozen=True)
class Setup:
    """What a sandbox's worker is started from."""

    source: str = ""
    load_timeout: float = TIMEOUT
    memory_mb: int = MEMORY_MB
    hosts: tuple[str, ...] = ()
    network: NetworkSettings | None = None
    require_confinement: bool = False


@dataclass(frozen=True)
class Terms:
    """What its calls are made under. A function may well refer to the sandbox."""

    functions: Mapping[str, Function]
    timeout: float
    max_calls: int
    max_bytes: int


def read_options(source: str | None, options: SandboxOptions) -> tuple[Setup, Terms]:
    for unknown in options.keys() - SandboxOptions.__optional_keys__:
        raise TypeError(f"a sandbox takes no keyword argument {unknown!r}")
    terms = Terms(
        _functions(options.get("functions")),
        seconds("timeout", options.get("timeout", TIMEOUT)),
        call_limit(options.get("max_calls", MAX_CALLS)),
        _whole(
            "max_bytes", options.get("max_bytes", limits.VALUE_BYTES), 1, limits.LARGEST_VALUE_BYTES
        ),
    )
    hosts = _hosts(options.get("hosts"))
    setup = Setup(
        "" if source is None else checked_code("source", source),
        seconds("load_timeout", options.get("load_timeout", max(terms.timeout, TIMEOUT))),
        _whole("memory_mb", options.get("memory_mb", MEMORY_MB), *_MEMORY_RANGE),
        hosts,
        _network(options.get("network") or {}) if hosts or options.get("network") else None,
        bool(options.get("require_confinement")),
    )
    return setup, terms


def invalid(problem: str) -> HookError:
    return HookError(HostCode.INVALID_ARGUMENT, problem)


def checked_code(name: str, code: object) -> str:
    if not isinstance(code, str):
        raise invalid(f"`{name}` must be JavaScript as a str, not {type(code).__name__}")
    try:
        if len(code) <= CODE_BYTES and len(code.encode()) <= CODE_BYTES:
            return code
    except UnicodeError:
        raise invalid(f"`{name}` holds half of a surrogate pair") from None
    raise invalid(f"`{name}` is over the limit of {CODE_BYTES} bytes")


def seconds(name: str, value: object) -> float:
    if (
        type(value) is bool
        or not isinstance(value, int | float)
        or not 0 < value <= LONGEST_TIMEOUT
    ):
        raise invalid(f"`{name}` must be seconds, above 0 and at most {LONGEST_TIMEOUT}")
    return float(value)


def call_limit(value: object) -> int:
    return _whole("max_calls", value, 0, math.inf)


def _whole(name: str, value: object, least: int, most: float) -> int:
    if type(value) is not int or not least <= value <= most:
        span = f"{least} or more" if most == math.inf else f"from {least} to {most}"
        raise invalid(f"`{name}` must be a whole number, {span}")
    return value


def _functions(given: Mapping[str, Body] | Iterable[Body] | None) -> Mapping[str, Function]:
    if given is None:
        return {}
    if isinstance(given, Mapping):
        named = list(given.items())
    elif isinstance(given, Iterable) and not isinstance(given, str):
        named = [(getattr(body, "__name__", ""), body) for body in given]
    else:
        raise invalid('`functions` must be a dict such as {"search": search}, or a list')
    app = App("sandbox")
    for name, body in named:
        if not isinstance(name, str) or not callable(body):
            raise invalid(f"`functions` must map names to callables, which {name!r} does not")
        app.function(name)(body)
    return app.functions


def _hosts(given: Iterable[str] | None) -> tuple[str, ...]:
    if given is None:
        return ()
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise invalid('`hosts` must be a list, such as ["api.example.com"]')
    hosts = tuple(given)
    for host in hosts:
        if not isinstance(host, str) or HostPattern.parse(as_pattern(host)) is None:
            forms = "example.com, *.example.com or https://example.com/api/*"
            raise invalid(f"`hosts` holds {host!r}, which is not a host such as {forms}")
    return tuple(map(as_pattern, hosts))


def _network(given: Mapping[str, Any]) -> NetworkSettings:
    if not isinstance(given, Mapping):
        raise invalid('`network` must be a dict, such as {"allow": ["10.0.0.0/8"]}')
    fields = {"private": "deny", **given}
    try:
        return msgspec.convert(fields, NetworkSettings)
    except msgspec.ValidationError as error:
        raise invalid(f"`network`: {mismatch(fields, NetworkSettings) or error}") from None
