"""Whatever is damaged, `recover` returns no step that a restart dropped."""

import io
import os

import numpy as np
import pytest

import tcompress
from tcompress.api.writing import file_of
from tcompress.container.format import index
from tcompress.container.read.scan import scan
from tcompress.container.read.storage import Storage
from tcompress.container.write import restarts
from tcompress.container.write.output import Output


@pytest.fixture(autouse=True)
def small_pages_and_no_sync(monkeypatch):
    monkeypatch.setattr(index, "FANOUT", 3)
    monkeypatch.setattr(os, "fsync", lambda _: None)


def as_in_format_1(monkeypatch):
    monkeypatch.setattr(Output, "mark_dropped", lambda *_: None)
    monkeypatch.setattr(restarts, "is_format_1", lambda _: True)


def simulate(path, rng):
    """Run and restart two streams a few times, and return the steps that count. No two runs share a value."""
    steps = {"u": [], "v": []}
    for run in range(rng.integers(2, 5)):
        with tcompress.create(path, append=True, workers=1) as f:
            for name in rng.permutation(list(steps))[: rng.integers(1, 3)].tolist():
                stream = f.stream(name, 2, "f8", lossless=True, chunks=(rng.integers(1, 4), rng.integers(1, 3)))
                del steps[name][rng.integers(len(stream) + 1) :]
                stream.truncate(len(steps[name]))
                for _ in range(rng.choice([0, 2, 9, 20])):
                    steps[name].append([1000.0 * run + len(stream)] * 2)
                    stream.append(steps[name][-1])
                    if rng.random() < 0.1:
                        f.flush()
    return steps


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(len(data)) if rng.random() < 0.9 else 0
        size = min(rng.choice([1, 100, 1500, 5000]), len(data) - start)
        data[start : start + size] = b"\xaa" * size
    return bytes(data[: rng.integers(len(data))] if rng.random() < 0.2 else data)


def recovered(folder, data):
    losses = tcompress.recover(io.BytesIO(data), folder / "saved.tcz", overwrite=True)
    with tcompress.open(folder / "saved.tcz") as f:
        return losses, {name: variable[...] for name, variable in f.items()}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("seed", range(int(os.environ.get("TCOMPRESS_FUZZ_ROUNDS", 1500)) // 250))
def test_with_damage_anywhere_each_step_is_right_or_lost(tmp_path, monkeypatch, version, seed):
    if version == 1:
        as_in_format_1(monkeypatch)
    rng, saved = np.random.default_rng(seed), 0
    steps = simulate(tmp_path / "f.tcz", rng)
    for _ in range(25):
        try:
            losses, streams = recovered(tmp_path, damaged((tmp_path / "f.tcz").read_bytes(), rng))
        except tcompress.CorruptError:
            continue
        if version == 1 and "a later restart dropped" in str(losses):
            continue
        for name, values in streams.items():
            for step, cell in np.argwhere(~np.isnan(values)):
                assert [values[step, cell]] * 2 in steps[name][step : step + 1]
                saved += 1
    assert saved or not any(steps.values())


def restarted(path):
    """Write 30 steps, and restart from 20. Return where the restart's own frames begin and end."""
    with tcompress.create(path) as f:
        stream = f.stream("v", lossless=True, chunks=(2,))
        for step in range(30):
            stream.append(step)
    start = path.stat().st_size
    with tcompress.create(path, append=True) as f:
        stream = f.stream("v", lossless=True, chunks=(2,))
        stream.truncate(20)
        stop = path.stat().st_size
        for step in range(120, 140):
            stream.append(step)
    return start, stop


def test_only_the_damaged_chunks_are_lost_with_a_restarts_frames(tmp_path):
    start, stop = restarted(tmp_path / "f.tcz")
    data = (tmp_path / "f.tcz").read_bytes()
    losses, streams = recovered(tmp_path, data[:start] + bytes(stop + 1 - start) + data[stop + 1 :])
    assert [str(loss.box) for loss in losses if loss.box] == ["[20:22]"]
    np.testing.assert_array_equal(streams["v"], [*range(20), np.nan, np.nan, *range(122, 140)])
    np.testing.assert_array_equal(recovered(tmp_path, data[:start])[1]["v"], [*range(20), *[np.nan] * 10])


def test_in_format_1_one_damaged_frame_costs_at_most_its_own_steps(tmp_path, monkeypatch):
    as_in_format_1(monkeypatch)
    restarted(tmp_path / "f.tcz")
    data = (tmp_path / "f.tcz").read_bytes()
    for piece in scan(Storage(io.BytesIO(data)), len(data), {}):
        values = recovered(tmp_path, data[: piece.offset] + b"\0" + data[piece.offset + 1 :])[1]["v"]
        assert np.count_nonzero(values == [*range(20), *range(120, 140)]) >= 38


def test_a_cut_that_was_never_committed_drops_nothing(tmp_path, monkeypatch):
    writer = tcompress.create(tmp_path / "f.tcz")
    stream = writer.stream("v", lossless=True, chunks=(2,))
    for step in range(6):
        stream.append(step)
    writer.flush()
    monkeypatch.setattr(file_of(writer).catalog.output, "append", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        stream.truncate(2)
    writer.abort()
    with tcompress.open(tmp_path / "f.tcz") as f:
        assert (f.check(), f["v"][...].tolist()) == ([], [0, 1, 2, 3, 4, 5])
    losses, streams = recovered(tmp_path, (tmp_path / "f.tcz").read_bytes())
    assert (losses, streams["v"].tolist()) == ([], [0, 1, 2, 3, 4, 5])
