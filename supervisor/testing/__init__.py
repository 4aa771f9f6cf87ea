"""For plugin authors and their tests: what `hookctl init`, `try` and `dev` are made of."""

from hookrun.supervisor.testing.bench import SAMPLE_NAME, SAMPLE_URL, Bench, install_for_development
from hookrun.supervisor.testing.mocks import SentRequest
from hookrun.supervisor.testing.scaffold import init_plugin
from hookrun.supervisor.testing.trial import Trial, TrialError, source_excerpt

__all__ = [
    "SAMPLE_NAME",
    "SAMPLE_URL",
    "Bench",
    "SentRequest",
    "Trial",
    "TrialError",
    "init_plugin",
    "install_for_development",
    "source_excerpt",
]
