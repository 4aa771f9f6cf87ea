"""Why a process owns a home, which decides how much of the host it starts."""

from enum import Enum, auto


class Purpose(Enum):
    # Stays: starts the plugins that ask for it, delivers, and retries.
    SERVE = auto()
    # One command that ends tasks, and so delivers before it leaves.
    TASKS = auto()
    # One command that delivers nothing.
    ADMINISTER = auto()
    # One command that mends the home, and so runs even when the start-up gate is shut.
    REPAIR = auto()
    # The recovery job, which takes the gate in its own way, on one connection.
    JOB = auto()
