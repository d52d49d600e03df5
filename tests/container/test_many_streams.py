"""Many streams that share little memory."""

import tracemalloc
import warnings

import numpy as np
import pytest
from promises import assert_promises

import tcompress
from tcompress.container.read.file import StoredFile

pytestmark = pytest.mark.filterwarnings("ignore:memory limits")
_t, _y, _x = np.ogrid[:36, 0:4:96j, 0:4:96j]
STEPS = (3 + np.tanh(2 * np.sin(_x + 0.02 * _t + np.sin(_y)) * np.cos(_y - 0.015 * _t))).astype("f4")
MEMORY = 5 * STEPS.nbytes  # for one block of all the steps


def written(path, values, streams=12, memory=MEMORY, flushes=(), **keywords):
    """Append to the first of some streams, and return its values, its summary and its chunks' lengths."""
    with tcompress.create(path, memory=memory, overwrite=True) as f:
        first, *_ = (f.stream(f"v{n}", values.shape[1:], "f4", **keywords) for n in range(streams))
        for length, step in enumerate(values, 1):
            first.append(step)
            if length in flushes:
                f.flush()
                with tcompress.open(path) as reader:
                    assert len(reader["v0"]) == length
    file = StoredFile(path)
    found = file["v0"][...], file["v0"].summary, {entry.box.shape[0] for entry in file["v0"].entries()}
    file.close()
    return found


def test_twelve_streams_compress_nearly_as_well_as_one(tmp_path):
    alone, among, short = (
        written(tmp_path / "f.tcz", STEPS, **more, abs_error=2e-3)[1].ratio
        for more in ({"streams": 1}, {}, {"streams": 1, "memory": MEMORY // 12})
    )
    assert among > 0.7 * alone > 1.5 * short


@pytest.mark.parametrize(
    "bounds",
    [
        {"abs_error": 2e-3},
        {"range_error": 2e-3},
        {"range_error": 5e-3, "range_per": 1},
        {"pointwise_rel_error": 1e-2},
        {"pointwise_rel_error": 1e-2, "floor": 1.0, "abs_error": 0.01},
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_held_steps_keep_every_promise(tmp_path, bounds, dtype):
    values = (np.maximum(STEPS - 2.2, 0) * np.linspace(1, 2.5, len(STEPS))[:, None, None]).astype(dtype)
    values[:, 40:50, :9], values[20:, 3, 3] = -9999, np.nan
    decoded, summary, lengths = written(
        tmp_path / "f.tcz", values, flushes=(23,), keep_zeros=True, fill_value=-9999, **bounds
    )
    assert max(lengths) > 3
    for length in (2, 11, 30, 36):
        assert_promises(
            values[:length],
            decoded[:length].astype(dtype),
            fill_value=-9999,
            limits=values[values > -1].astype("f4"),
            **bounds,
        )
    assert (decoded[values == 0] == 0).all()
    errors = (decoded.astype(float) - values.astype("f4"))[values > -1]
    assert np.abs(errors).max() <= summary.max_error <= bounds.get("abs_error", np.inf)
    assert errors.std() <= summary.rms_error


def test_a_cut_among_held_steps(tmp_path):
    with tcompress.create(tmp_path / "f.tcz", memory=MEMORY) as f:
        first, *_ = (f.stream(f"v{n}", STEPS.shape[1:], "f4", abs_error=2e-3) for n in range(12))
        for step in [*STEPS[:8], *STEPS[:6]]:
            first.append(step)
        first.truncate(8)
        for step in STEPS[8:20]:
            first.append(step)
    with tcompress.open(tmp_path / "f.tcz") as f:
        assert_promises(STEPS[:20], f["v0"][...], abs_error=2e-3)


def test_held_steps_keep_to_the_memory(tmp_path):
    steps, memory = np.tile(STEPS, (1, 3, 3)), 32 << 20
    written(tmp_path / "warm.tcz", steps, memory=memory, abs_error=2e-3)
    tracemalloc.start()
    with tcompress.create(tmp_path / "f.tcz", memory=memory) as f:
        streams = [f.stream(f"v{n}", steps.shape[1:], "f4", abs_error=2e-3) for n in range(6)]
        for step in steps:
            for stream in streams:
                stream.append(step)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < memory


@pytest.mark.parametrize(
    "values, memory, count",
    [(STEPS, MEMORY // 12, 1), (STEPS, MEMORY, 0), (np.random.default_rng(0).random(STEPS.shape), MEMORY // 12, 0)],
)
def test_one_warning_says_when_memory_limits_the_ratio(tmp_path, values, memory, count):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        written(tmp_path / "f.tcz", values, 1, memory, abs_error=2e-3)
    found = [each for each in caught if "memory limits the ratio of the stream 'v0'" in str(each.message)]
    assert len(found) == count
    assert all("memory=" in str(each.message) and each.filename == __file__ for each in found)
