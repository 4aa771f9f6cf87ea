"""An earlier place of these names, which programs still import."""

from hookrun.supervisor.testing import SentRequest

__all__ = ["SentRequest"]
