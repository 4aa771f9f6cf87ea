"""An earlier place of these names, which programs still import."""

from hookrun.supervisor.testing import SAMPLE_NAME, SAMPLE_URL, Bench, install_for_development

__all__ = ["SAMPLE_NAME", "SAMPLE_URL", "Bench", "install_for_development"]
