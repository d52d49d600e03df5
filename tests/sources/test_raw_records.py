"""Raw files with a header, and Fortran's sequential records."""

import struct
from pathlib import Path

import numpy as np
import pytest
from sample_files import wave

import tcompress
from tcompress import InputError, decode_file, encode_file, verify_file

SHAPE = (4, 40, 50)
FIELD = wave(SHAPE).astype("f4")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(data, marker="<i", longest=1 << 30):
    parts = [data[at : at + longest] for at in range(0, len(data), longest)] or [b""]
    return b"".join(
        struct.pack(marker, len(part) * (1 if n == len(parts) else -1))
        + part
        + struct.pack(marker, len(part) * (1 if n == 1 else -1))
        for n, part in enumerate(parts, start=1)
    )


def encode(data, target="a.tcz", **keywords):
    Path("in.dat").write_bytes(data)
    return encode_file(
        "in.dat", target, **{"shape": SHAPE, "dtype": "f4", "abs_error": 0.01, "effort": "fast"} | keywords
    )


def there_and_back(data, **keywords):
    """Return the stored arrays, and the bytes of the decoded file."""
    encode(data, **keywords)
    assert verify_file("a.tcz", "in.dat")
    with tcompress.open("a.tcz") as file:
        return {name: each[...] for name, each in file.items()}, decode_file("a.tcz", "back.dat")[0].read_bytes()


@pytest.mark.parametrize("trailer", [b"", b"the end"])
def test_a_header_and_a_trailer_come_back(trailer):
    arrays, back = there_and_back(b"title" + FIELD.tobytes() + trailer, offset=5)
    assert 0 < np.abs(arrays["data"] - FIELD).max() <= 0.01
    assert back == b"title" + arrays["data"].tobytes() + trailer


def test_a_filtered_file_remembers_the_offset():
    encode(b"title" + FIELD.tobytes("F"), "a.h5", offset=5, order="F")
    assert verify_file("a.h5", "in.dat")


@pytest.mark.parametrize("marker", ["<i", ">i", "<q", ">q"])
@pytest.mark.parametrize("longest", [1 << 30, 9999])
def test_records_come_back_with_their_markers(marker, longest):
    dtype = marker[0] + "f4"

    def file(first, second):
        fields = [each.astype(dtype).tobytes("F") for each in (first, second)]
        return b"".join(record(each, marker, longest) for each in (b"header", fields[0], b"", fields[1]))

    arrays, back = there_and_back(file(FIELD, -FIELD), dtype=dtype, order="F")
    assert 0 < np.abs(arrays["record4"] + FIELD).max() <= 0.01
    assert back == file(arrays["record2"], arrays["record4"])


def test_records_of_one_length_make_up_an_array():
    def file(steps):
        return b"abc" + b"".join(record(struct.pack("d", n)) + record(step.tobytes()) for n, step in enumerate(steps))

    arrays, back = there_and_back(file(FIELD), offset=3)
    assert 0 < np.abs(arrays["data"] - FIELD).max() <= 0.01 and back == file(arrays["data"])


def test_integers_of_a_fields_length_stay_exact():
    numbers = record(np.arange(-5, FIELD.size - 5, dtype="i4").tobytes())
    _, back = there_and_back(numbers + record(FIELD.tobytes()), abs_error=None, range_error=0.01)
    assert back.startswith(numbers)


@pytest.mark.parametrize(
    ("data", "keywords", "message"),
    [
        (b"title" + FIELD.tobytes(), {}, "give --offset 5"),
        (b"title" + FIELD.tobytes(), {"offset": 6}, "after an offset of 6"),
        (b"title" + FIELD.astype("f8").tobytes(), {"offset": 5}, "takes 32,000"),
        (FIELD.tobytes(), {"offset": -1}, "number of bytes"),
        (record(FIELD.tobytes())[:-1], {}, "takes 32,000"),
        (record(FIELD.astype("f8").tobytes()), {}, r"Fortran records \(1 of 64,000 bytes\)"),
        (record(FIELD.astype(">f4").tobytes(), ">i"), {}, "give --dtype '>f4'"),
    ],
    ids=range(7),
)
def test_a_layout_that_does_not_fit_is_refused(data, keywords, message):
    with pytest.raises(InputError, match=message):
        encode(data, **keywords)
