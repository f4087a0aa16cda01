import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphsym import InputError
from graphsym.datasets.labels import parse_labels


@pytest.mark.parametrize(
    ("cells", "delimiter", "values"),
    [
        (" 1.5 |NA||n/a|\N{MINUS SIGN}2e-1|.5", ",", [1.5, math.nan, math.nan, math.nan, -0.2, 0.5]),
        ("1,5|-1,234|3", "\t", [1.5, -1.234, 3]),
        ("1,234|-3,300", ";", [1.234, -3.3]),
        ("1.234|-3.300", ";", [1.234, -3.3]),
        ("1,234.5|1,234|2.5", ",", [1234.5, 1234, 2.5]),
        ("1.234,5|1 000|1.234", ";", [1234.5, 1000, 1234]),
        ("TRUE|false|Yes|0|inactive", ",", [1, 0, 1, 0, 0]),
    ],
)
def test_typed_labels(cells, delimiter, values):
    np.testing.assert_equal(parse_labels(cells.split("|"), str, delimiter), values)


@pytest.mark.parametrize(
    "cells", ["1|1,234", "2,5|1.234", "2.5|2,5", "1|inf", "1|1e999", "1|1_0", "1|5%", "2.5|no"]
)
def test_doubtful_labels_name_their_cell(cells):
    with pytest.raises(InputError, match=f"^cell 1: '{cells.split('|')[1]}'"):
        parse_labels(cells.split("|"), "cell {}".format, ",")


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_any_number_is_read_exactly_with_either_mark(values):
    for mark in ".,":
        assert parse_labels([repr(value).replace(".", mark) for value in values], str, ";").tolist() == values
