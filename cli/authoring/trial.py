"""An earlier place of these names, which programs still import."""

from hookrun.supervisor.testing import Trial, TrialError

__all__ = ["Trial", "TrialError"]
