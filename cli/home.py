"""Which home a program of ours works on."""

import os

from hookrun.supervisor.home import Home


def choose_home(named: str | None = None) -> Home:
    if chosen := named or os.environ.get("HOOKCTL_HOME"):
        return Home(chosen)
    from platformdirs import user_data_path

    return Home(user_data_path("hookrun"))
