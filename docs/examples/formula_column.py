"""Adds a column to a table, by a formula that a user typed.

python formula_column.py "price * qty"
"""

import json
import sys

from hookrun.supervisor import BlockingSandbox, HookError

ROWS = [
    {"item": "tea", "price": 4, "qty": 3},
    {"item": "cups", "price": 7.5, "qty": 2},
    {"item": "sample", "price": 0, "qty": 0},
]


def column(formula, rows):
    """A formula that fails, or never ends, spoils only its own cell."""
    with BlockingSandbox(timeout=0.25, memory_mb=16) as box:
        for row in rows:
            try:
                yield json.dumps(box.eval(formula, row))
            except HookError as error:
                yield f"#ERROR {error.message}"


if __name__ == "__main__":
    formula = sys.argv[1] if len(sys.argv) > 1 else "price * qty"
    for row, cell in zip(ROWS, column(formula, ROWS), strict=True):
        print(f"{row['item']:8}{cell}")
