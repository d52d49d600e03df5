"""Options as C and Fortran programs write them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tcompress.capi.options import parse_options
from tcompress.errors import InputError


@pytest.mark.parametrize(
    "text",
    [
        "abs_error=0.01, append=true, effort='fast', chunks=[8, 16]",
        'abs_error=  1.0000000E-02,append=True,effort="fast",chunks=[08,16],   ',
        "{abs_error = 1.d-2,\r\n\tappend = .TRUE., effort = fast, chunks = (8, 16,)}",
        "'abs_error'=.01, append=true, effort=fast, chunks=[+8, 1_6]",
    ],
)
def test_spellings(text):
    options = parse_options(text)
    assert options == {"abs_error": 0.01, "append": True, "effort": "fast", "chunks": [8, 16]}
    assert type(options["chunks"][0]) is int


@pytest.mark.parametrize(
    "text",
    ["abs_error=0,01", "a=1 b=2", "a=1; b=2", "a=1, a=2", "a=1} # , b=2", "a=1}\nb={", "a='", "a", "a=" + "[" * 9999],
)
def test_what_is_unclear_is_refused(text):
    with pytest.raises(InputError, match="cannot read the options"):
        parse_options(text)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text(st.sampled_from("a1d.,=#(){}[]'\"\\ \nTrueö")), st.floats(allow_nan=False))
def test_quoted_text_and_numbers_come_through_unchanged(text, number):
    attrs = parse_options(f"attrs={{text={json.dumps(text)}, number={number:.17e}}}")["attrs"]
    assert attrs == {"text": text, "number": number}
