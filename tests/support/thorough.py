"""Every test runs in `make test`. Of a slow one's cases, only the telling ones do."""

import os

THOROUGH = bool(os.environ.get("HOOKRUN_THOROUGH"))


def cases(every, *, usually):
    return list(every if THOROUGH else usually)
