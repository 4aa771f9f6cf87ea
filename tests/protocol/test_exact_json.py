"""The engine itself says which numbers survive."""

import json
import math
from dataclasses import dataclass
from decimal import Decimal

import pytest
import quickjs
from hypothesis import example, given
from hypothesis import strategies as st

from hookrun.protocol.exact_json import exact_json

ENGINE = quickjs.Context()


@dataclass
class Order:
    lines: list


@given(st.integers(2**52, 2**54) | st.integers() | st.floats(1e15, 1e23).map(int))
@example(2**53)
@example(-(2**53) - 1)
@example(2**60)
@example(10**18)
@example(1234567890123456800)
def test_an_integer_is_refused_if_javascript_would_give_back_another(number):
    survives = Decimal(ENGINE.eval(f"JSON.stringify({number})")) == number
    for value in (number, [number], [None, number], {"id": number}):
        if survives:
            assert json.loads(exact_json("it", value)) == value
        else:
            with pytest.raises(ValueError, match="would round"):
                exact_json("it", value)


@pytest.mark.parametrize("number", [math.nan, -math.nan, math.inf, -math.inf, 2**64 + 1, 10**400])
def test_the_place_is_named_inside_any_type(number):
    with pytest.raises(ValueError, match=r'`it\["a b"\]\.lines\[1\]` is'):
        exact_json("it", {"a b": Order([None, number])})


def test_what_only_looks_alike_passes():
    value = [None, "null,1234567890123456789", 0.1 + 0.2, 1.7e308, -1.7e308, {2**64 + 1: True}]
    assert json.loads(exact_json("it", value)) == json.loads(json.dumps(value))
