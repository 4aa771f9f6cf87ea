"""hookctl, run inside the test's own process."""

from click.testing import CliRunner

from hookrun.cli.main import main


def hookctl(home, *args, status=0, stdin=None):
    """Returns click's result, whose `stdout` and `stderr` are apart."""
    argv = ["--home", str(home), *map(str, args)]
    result = CliRunner().invoke(main, argv, input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result
