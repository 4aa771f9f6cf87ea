"""What our programs take from the one that starts them. All of them load this, so it is light."""

import os
import signal


def choose_home(named: str | None = None) -> str:
    if chosen := named or os.environ.get("HOOKCTL_HOME"):
        return os.path.expanduser(chosen)
    from platformdirs import user_data_dir

    return user_data_dir("hookrun")


def keep_exit_statuses() -> None:
    """aria2 ignores SIGCHLD. That survives exec, and would make every ffmpeg job a failure."""
    if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
