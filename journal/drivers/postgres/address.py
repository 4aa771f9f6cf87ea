"""Where a cluster's tables are: a libpq URL, and the options of ours that it may carry."""

import re
from dataclasses import dataclass, field
from typing import Final, Self
from urllib.parse import unquote

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError

_HOST: Final = r"(?:\[[^]@/?]*\]|[^[:,@/?&=]*)(?::[0-9]*)?"
# Stricter than libpq, which quotes a misplaced password in its errors as a host, a port or a name.
_URL: Final = re.compile(
    r"postgres(?:ql)?://(?![^@]*[?&]password=[^@]*@)(?:(?P<user>[^:@/?]*)(?::[^@/]*)?@)?"
    rf"(?P<place>{_HOST}(?:,{_HOST})*(?:/[^@?&=]*)?)(?:\?(?P<query>[^@]*))?"
)
# How the name of a drill's schema begins.
DRILL_SCHEMA: Final = "hookrun_drill_"
# Each option of ours, and the values that it takes.
_OPTIONS: Final = {
    "schema": "(?!pg_)[a-z_][a-z0-9_]{0,62}",
    "pgbouncer": "true|false",
    # For showing that a drill can fail.
    "_locks": "off",
}


@dataclass(frozen=True)
class Address:
    # It may hold a password, so it goes to libpq and nowhere else.
    url: str = field(repr=False)
    # For people: the role, the hosts and the database.
    shown: str
    schema: str
    # Each transaction may run in another session, so none is prepared for, or listened on.
    pooled: bool
    locks: bool

    @classmethod
    def parse(cls, url: str) -> Self:
        # One that was read from a file, or from a Secret, often ends in a newline.
        url = url.strip() if isinstance(url, str) else ""
        found = _URL.fullmatch(url) if url.isprintable() else None
        if not found:
            raise invalid_url(
                "must read postgresql://ROLE:PASSWORD@HOST/NAME, with any other `@`, and any `/` in"
                " the password, percent-encoded"
            )
        theirs, ours = [], {}
        for pair in filter(None, (found["query"] or "").split("&")):
            name, _, value = pair.partition("=")
            if name not in _OPTIONS:
                theirs.append(pair)
            elif re.fullmatch(_OPTIONS[name], value := unquote(value)):
                ours[name] = value
            else:
                raise invalid_url(f"has a `{name}` that does not match {_OPTIONS[name]}")
        schema, role = ours.get("schema", "hookrun"), f"{found['user']}@" if found["user"] else ""
        if "_locks" in ours and not schema.startswith(DRILL_SCHEMA):
            raise invalid_url("has `_locks=off`, which loses writes and is only for the drill")
        return cls(
            url=f"{url[: found.end('place')]}?{'&'.join(theirs)}".removesuffix("?"),
            shown=f"postgresql://{role}{found['place']}?schema={schema}",
            schema=schema,
            pooled=ours.get("pgbouncer") == "true",
            locks="_locks" not in ours,
        )

    def __str__(self) -> str:
        return self.shown


def invalid_url(why: str) -> HookError:
    return HookError(HostCode.INVALID_ARGUMENT, f"The database's URL {why}.")
