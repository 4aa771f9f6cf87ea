"""Checks a value against a schema that a plugin declared."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import Any

from hookrun.protocol.manifest.model import Schema
from hookrun.protocol.text import clipped
from hookrun.supervisor.capabilities.patterns import Patterns
from hookrun.supervisor.capabilities.threads import Threads

_REPORTED = 16
_PROBLEM_BYTES = 300
# A value this small is checked in less time than the trip to a thread takes.
_INLINE_BYTES = 256

Path = tuple[str | int, ...]
# For each pattern, the strings that must match it, each with the first place where it stands.
Texts = dict[str, dict[str, Path]]


class Schemas:
    def __init__(self, patterns: Patterns) -> None:
        self._patterns = patterns
        self._threads = Threads(per_plugin=1)

    async def problems(
        self, schema: Schema, value: Any, payer: str | None = None, size: int | None = None
    ) -> list[str]:
        """What is wrong with `value`, each with its path.

        `payer` is the plugin whose thread does the work, and `size` the value's length as JSON.
        """
        # The library's slow import always falls to a thread.
        if size is not None and size <= _INLINE_BYTES and _validator.cache_info().currsize:
            problems, texts = _validate(schema, value)
        else:
            problems, texts = await self._threads.run(payer, _validate, schema, value)
        if problems or not texts:
            return problems
        found = await self._patterns.test(payer, {key: list(each) for key, each in texts.items()})
        mismatches = (
            _problem(path, f" does not match {pattern}")
            for (pattern, places), verdicts in zip(texts.items(), found, strict=True)
            for path, matched in zip(places.values(), verdicts, strict=True)
            if not matched
        )
        return list(islice(mismatches, _REPORTED))

    async def close(self) -> None:
        self._threads.close()
        await self._patterns.close()


def _validate(schema: Schema, value: Any) -> tuple[list[str], Texts]:
    problems: list[str] = []
    texts: Texts = defaultdict(dict)
    for error in _validator()(schema).iter_errors(value):
        path = tuple(error.path)
        if error.validator == "pattern":
            texts[error.validator_value].setdefault(error.instance, path)
            continue
        # The library quotes the value, which may be a secret, unless the fault is a name.
        by_name = error.validator in ("required", "additionalProperties")
        rule = f" must satisfy {error.validator}: {error.validator_value}"
        problems.append(_problem(path, f": {error.message}" if by_name else rule))
        if len(problems) == _REPORTED:
            break
    return problems, texts


def _problem(path: Path, fault: str) -> str:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return clipped(f"`${steps}`{fault}", _PROBLEM_BYTES)


@cache
def _validator() -> Callable[[Schema], Any]:
    import jsonschema

    draft: Any = jsonschema.Draft7Validator

    def pattern(_: object, __: str, value: Any, ___: object) -> Iterator[Any]:
        """Python's `re` must never run a plugin's pattern: report the place instead."""
        if isinstance(value, str):
            yield jsonschema.ValidationError("")

    def enum(validator: object, members: list[Any], value: Any, schema: Schema) -> Any:
        """The library's comparison tells 1 from true, but is too slow to try on every member."""
        likely = [member for member in members if member == value]
        return draft.VALIDATORS["enum"](validator, likely, value, schema)

    extend: Any = jsonschema.validators.extend
    validator: Callable[[Schema], Any] = extend(draft, {"pattern": pattern, "enum": enum})
    return validator
