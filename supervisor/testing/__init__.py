"""For plugin authors and their tests: what `hookctl init`, `try` and `dev` are made of."""

from hookrun.supervisor.testing.application import CalledFunction
from hookrun.supervisor.testing.bench import SAMPLE_NAME, SAMPLE_URL, Bench, install_for_development
from hookrun.supervisor.testing.loading import load_app
from hookrun.supervisor.testing.mocks import SentRequest
from hookrun.supervisor.testing.scaffold import first_entry, init_plugin, plugin_types
from hookrun.supervisor.testing.trial import Trial, TrialError, source_excerpt

__all__ = [
    "SAMPLE_NAME",
    "SAMPLE_URL",
    "Bench",
    "CalledFunction",
    "SentRequest",
    "Trial",
    "TrialError",
    "first_entry",
    "init_plugin",
    "install_for_development",
    "load_app",
    "plugin_types",
    "source_excerpt",
]
