"""Checks a value against a schema that a plugin declared."""

import asyncio
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from hookrun.protocol.manifest.model import Schema
from hookrun.protocol.text import clipped
from hookrun.supervisor.capabilities.patterns import Patterns

_REPORTED = 16
_PROBLEM_BYTES = 300


class Schemas:
    def __init__(self, patterns: Patterns) -> None:
        self._patterns = patterns

    async def problems(self, schema: Schema, value: Any, owner: str | None = None) -> list[str]:
        """What is wrong with `value`, each with its path. `owner` is the schema's plugin."""
        problems, texts = await asyncio.to_thread(_validate, schema, value)
        if texts and not problems:
            found = await self._patterns.test(
                owner, [(pattern, text) for _, pattern, text in texts]
            )
            problems = [
                clipped(f"`{path}` does not match {pattern}", _PROBLEM_BYTES)
                for (path, pattern, _), matched in zip(texts, found, strict=True)
                if not matched
            ]
        return problems[:_REPORTED]


def _validate(schema: Schema, value: Any) -> tuple[list[str], list[tuple[str, str, str]]]:
    """The problems found, and the path, pattern and text of each string that has a pattern."""
    problems: list[str] = []
    texts: list[tuple[str, str, str]] = []
    for error in _validator()(schema).iter_errors(value):
        if error.validator == "pattern":
            texts.append((error.json_path, error.validator_value, error.instance))
            continue
        # The library quotes the value, which may be a secret, unless the fault is a name.
        by_name = error.validator in ("required", "additionalProperties")
        rule = f"must satisfy {error.validator}: {error.validator_value}"
        problem = (
            f"`{error.json_path}`: {error.message}" if by_name else f"`{error.json_path}` {rule}"
        )
        problems.append(clipped(problem, _PROBLEM_BYTES))
        if len(problems) == _REPORTED:
            break
    return problems, texts


@cache
def _validator() -> Callable[[Schema], Any]:
    import jsonschema

    def set_aside(_: object, __: str, value: Any, ___: object) -> Iterator[Any]:
        """Python's `re` must never run a plugin's pattern: report the place instead."""
        if isinstance(value, str):
            yield jsonschema.ValidationError("")

    extend: Any = jsonschema.validators.extend
    validator: Callable[[Schema], Any] = extend(jsonschema.Draft7Validator, {"pattern": set_aside})
    return validator
