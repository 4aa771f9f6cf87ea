"""Reading the JSON files of a plugin, and naming places in them."""

import difflib
import json
import math
import re
from collections.abc import Collection, Iterable
from typing import Any, Final

from hookrun.protocol.limits import MIB
from hookrun.protocol.text import printable, well_formed

# Room for 64 commands that each carry two schemas of the largest size.
DOCUMENT_BYTES: Final = 2 * MIB
DOCUMENT_DEPTH: Final = 64

_PLAIN_KEY = re.compile(r"[A-Za-z_$][\w$-]{0,63}", re.ASCII)
_QUOTED_CHARACTERS: Final = 64
_TOO_DEEP: Final = f"is nested deeper than {DOCUMENT_DEPTH} levels"


def read_document(data: bytes) -> dict[str, Any]:
    """A JSON object. The ValueError's text continues a sentence that begins with the file name."""
    if len(data) > DOCUMENT_BYTES:
        raise ValueError(f"is larger than {DOCUMENT_BYTES} bytes")
    try:
        document = json.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        found = repr(error.doc[error.pos]) if error.doc[error.pos :] else "its end"
        raise ValueError(f"is not valid JSON at {place}: {error.msg}; found {found}") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except ValueError:
        raise ValueError("holds a number with too many digits") from None
    if not isinstance(document, dict):
        raise ValueError("must hold a JSON object")
    _check_values(document, 1)
    return document


def _check_values(container: dict[str, Any] | list[Any], depth: int) -> None:
    """Refuse what Python's parser admits but the rest of the host could not encode again."""
    if depth > DOCUMENT_DEPTH:
        raise ValueError(_TOO_DEEP)
    for value in (*container, *container.values()) if isinstance(container, dict) else container:
        if isinstance(value, str):
            if well_formed(value) != value:
                raise ValueError(f"holds half of a surrogate pair, in {quoted(value)}")
        elif isinstance(value, dict | list):
            _check_values(value, depth + 1)
        elif isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"holds {json.dumps(value)}, a number that is not finite")


def quoted(text: str) -> str:
    """A plugin's text, short and safe enough for a message."""
    ellipsis = "..." if len(text) > _QUOTED_CHARACTERS else ""
    return printable(json.dumps(text[:_QUOTED_CHARACTERS] + ellipsis, ensure_ascii=False))


def member(path: str, key: str) -> str:
    """The field path of `key` in the object at `path`."""
    if not _PLAIN_KEY.fullmatch(key):
        return f"{path}[{quoted(key)}]"
    return f"{path}.{key}" if path else key


def misspelling_of(word: str, known: Iterable[str]) -> str | None:
    """The known word that is nearest to `word`, if at most two edits apart."""
    near = [(_edits(word, other), other) for other in known if abs(len(other) - len(word)) <= 2]
    edits, nearest = min(near, default=(3, ""))
    return nearest if edits <= 2 else None


def _edits(left: str, right: str) -> int:
    row = list(range(len(right) + 1))
    for index, letter in enumerate(left, 1):
        above, row = row, [index]
        for column, other in enumerate(right):
            row.append(min(row[-1] + 1, above[column + 1] + 1, above[column] + (letter != other)))
    return row[-1]


def suggestion(word: str, known: Collection[str]) -> str:
    """The end of a sentence which has said that `word` is unknown."""
    if nearest := difflib.get_close_matches(word, known, n=1, cutoff=0.4):
        return f"; did you mean `{nearest[0]}`?"
    return f"; there are: {', '.join(sorted(known)[:20])}" if known else "; there are none"
