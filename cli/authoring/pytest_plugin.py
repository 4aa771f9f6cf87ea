"""The `hookrun_plugin` fixture. Every pytest run loads this, so it imports little until used."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from hookrun.supervisor.testing import Bench


@pytest.fixture
def hookrun_plugin() -> Iterator[Callable[..., Bench]]:
    """Call it with a folder, an archive or a `Script`, to run that plugin in a real worker."""
    from hookrun.supervisor.testing import Bench

    def load(source: Any, **options: Any) -> Bench:
        return benches.enter_context(Bench(source, **options))

    with ExitStack() as benches:
        yield load
