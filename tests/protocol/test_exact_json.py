"""The engine itself says which numbers survive."""

import json
import math
import sys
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


@given(st.text('"\\,1'), st.booleans())
def test_digits_in_text_are_told_from_a_number_beside_them(text, with_number):
    value = [text, f"{text},{2**64 + 1}{text}", 2**64 + 1 if with_number else 10**15, text]
    if with_number:
        with pytest.raises(ValueError, match=r"`it\[2\]` is an integer"):
            exact_json("it", value)
    else:
        assert json.loads(exact_json("it", value)) == value


@pytest.mark.parametrize("tail", [[10**15], [None, 1e308], [2**53 + 1]])
def test_a_guest_cannot_have_a_large_value_walked_in_python(tail):
    value, calls = [[[[0]]]] * 50_000 + tail, []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        outcome = json.loads(exact_json("it", value, safe=True))
    except ValueError as error:
        outcome = str(error)
    finally:
        sys.setprofile(None)
    assert len(calls) < len(value)
    assert outcome == value or (tail[0] > 2**53 and f"`it` holds {tail[0]}, an integer" in outcome)
