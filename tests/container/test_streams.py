"""Appending steps, and surviving whatever ends the writer."""

import errno
import fcntl
import io
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest
from promises import assert_promises, same_bits, smooth

import tcompress
from tcompress.api.writing import file_of
from tcompress.pipeline import chunks as chunk_tasks

TIMES = np.arange(24)[:, None, None]
HISTORIES = {
    "steady": smooth((24, 10, 12)),
    "growing": (smooth((24, 10, 12)) * TIMES**3).astype("f4"),
    "decaying": (smooth((24, 10, 12)) * 0.5**TIMES).astype("f4"),
}
BOUNDS = [
    {"abs_error": 1e-2},
    {"range_error": 1e-2},
    {"range_error": 1e-2, "range_per": 0},
    {"range_error": 1e-2, "range_per": 1},
    {"pointwise_rel_error": 1e-2},
    {"rms_error": 1e-2},
    {"psnr": 40},
    {"l2_error": 1e-2},
]


def read(path, name="v"):
    with tcompress.open(path) as f:
        assert not f.check()
        return f[name][...]


def append_all(stream, steps):
    for step in steps:
        stream.append(step)


@pytest.mark.parametrize("bounds", BOUNDS, ids=str)
@pytest.mark.parametrize("history", HISTORIES)
def test_bounds_hold_at_each_flush_and_across_reopening(tmp_path, history, bounds):
    path, values = tmp_path / "f.tcz", HISTORIES[history]
    for start, stop in ((0, 9), (9, 24)):
        with tcompress.create(path, append=True) as f:
            stream = f.stream("v", (10, 12), "f4", chunks=(7, 10, 8), **bounds)
            assert len(stream) == start
            append_all(stream, values[start:stop])
        assert_promises(values[:stop], read(path), **bounds)


@pytest.mark.parametrize("bounds", BOUNDS, ids=str)
@pytest.mark.parametrize("length", [0, 5, 12, 14])
def test_a_cut_keeps_the_values_and_forgets_the_blow_up(tmp_path, length, bounds):
    path, values = tmp_path / "f.tcz", HISTORIES["steady"]
    with tcompress.create(path) as f:
        stream = f.stream("v", (10, 12), "f4", chunks=(12, 3, 2), **bounds)
        append_all(stream, [*values[:14], *values[14:] * 1.7, *values * 1e4])
    before = read(path)
    with tcompress.create(path, append=True) as f:
        stream = f.stream("v", (10, 12), "f4", **bounds)
        stream.truncate(length)
        assert same_bits(read(path), before[:length])
        assert_promises(values[:length], read(path), limits=[-1e5, 1e5], **bounds)
        assert stream.summary.count == before[:length].size
        assert length == 0 or stream.summary.maximum == before[:length].max()
        append_all(stream, values[length:])
    assert_promises(values, read(path), **bounds)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TCOMPRESS_HISTORIES", 16))))
def test_random_histories_keep_the_bound_and_recover_without_an_index(tmp_path, seed):
    rng, path, steps, appended = np.random.default_rng(seed), tmp_path / "f.tcz", [], []
    bounds, dtype = BOUNDS[seed % len(BOUNDS)], rng.choice(["f4", "f8", "i4", "c8"])
    for _ in range(3):
        with tcompress.create(path, append=True, memory=int(rng.choice([2**14, 2**16, 2**30]))) as f:
            stream, scale = f.stream("v", (10, 12), dtype, **bounds), 100.0
            for action in rng.random(25):
                if action < 0.08:
                    f.flush()
                elif action < 0.16:
                    stream.truncate(rng.integers(len(steps) // 2, len(steps) + 1))
                    del steps[len(stream) :]
                else:
                    scale = min(scale * rng.choice([0.3, 1, 1.1, 1.1, 4]), 1e8)
                    steps.append((smooth((10, 12), seed=seed) * scale * (action < 0.95)).astype(dtype))
                    stream.append(steps[-1])
                    appended.append(steps[-1])
        values = np.array(steps, dtype).reshape(-1, 10, 12)
        assert_promises(values, read(path), limits=appended, **bounds)
        assert not tcompress.recover(io.BytesIO(path.read_bytes()[:-1]), tmp_path / "g.tcz", overwrite=True)
        assert same_bits(read(tmp_path / "g.tcz"), read(path))


@pytest.mark.parametrize("bounds", [*BOUNDS[5:], {"rms_error": 1e-2, "l2_error": 1e-2}], ids=str)
@pytest.mark.parametrize("history", HISTORIES)
def test_an_average_bound_holds_wherever_the_stream_is_cut(tmp_path, history, bounds):
    path, values = tmp_path / "f.tcz", HISTORIES[history].copy()
    values[::3, :2] = np.nan
    with tcompress.create(path) as f:
        append_all(stream := f.stream("v", (10, 12), "f4", chunks=(16, 10, 8), **bounds), values)
        with pytest.raises(tcompress.InputError, match="has 24 steps"):
            stream.truncate(25)
    decoded = read(path)
    assert not same_bits(decoded, values)
    for length in range(1, 25):
        assert_promises(values[:length], decoded[:length], limits=[-1e9, 1e9], **bounds)


@pytest.mark.parametrize("average", [{"psnr": 50}, {"l2_error": 3e-3}, {"rms_error": 0.02}], ids=str)
@pytest.mark.parametrize("sizes", [1.3**TIMES, np.where(TIMES % 3, 1, 1e-3), 0.8**TIMES], ids=["up", "dips", "down"])
def test_steps_keep_their_own_ranges_beside_an_average_bound(tmp_path, sizes, average):
    bounds = {"range_error": 0.05, "range_per": 0, **average}
    for seed in range(8):
        values = smooth((24, 20, 24), seed=seed) * sizes
        with tcompress.create(tmp_path / "f.tcz", overwrite=True) as f:
            append_all(f.stream("v", (20, 24), **bounds), values)
        assert_promises(values, read(tmp_path / "f.tcz"), **bounds)


def test_a_sentinel_that_comes_late_stays_out_of_the_range(tmp_path):
    values = HISTORIES["steady"].copy()
    values[15:, 2, 3] = -9999
    with tcompress.create(tmp_path / "f.tcz") as f:
        append_all(stream := f.stream("v", (10, 12), "f4", range_error=1e-3, chunks=(6, 10, 12)), values)
    assert stream.summary.sentinels == (-9999,)
    assert_promises(values, read(tmp_path / "f.tcz"), fill_value=-9999, range_error=1e-3)


@pytest.mark.parametrize("bounds", [{"abs_error": 1e-4}, {"range_error": 2e-5}, {"pointwise_rel_error": 3e-7}])
def test_the_bound_holds_against_wider_steps(tmp_path, bounds):
    values = 300 + smooth((24, 20, 20), "f8")
    with tcompress.create(tmp_path / "f.tcz") as f:
        append_all(f.stream("v", (20, 20), "f4", **bounds), values)
    error = np.abs(read(tmp_path / "f.tcz") - values)
    ((name, bound),) = bounds.items()
    assert np.all(error <= bound * {"abs_error": 1, "range_error": np.ptp(values)}.get(name, values))


def test_steps_that_do_not_fit_are_refused(tmp_path):
    with tcompress.create(tmp_path / "f.tcz") as f:
        lossy, exact = f.stream("v", 2, "f4", abs_error=1), f.stream("n", (), "i2", lossless=True)
        for stream, step in ((lossy, [1]), (lossy, [1, 1e60]), (lossy, [1, 1j]), (exact, 0.5), (exact, 2**20)):
            with pytest.raises(tcompress.InputError):
                stream.append(step)
        exact.append(3)
    assert read(tmp_path / "f.tcz", "n").tolist() == [3]
    with tcompress.create(tmp_path / "f.tcz", append=True) as f:
        with pytest.raises(tcompress.InputError, match="abs_error=1, and cannot go on with abs_error=2"):
            f.stream("v", 2, "f4", abs_error=2)
        with pytest.raises(tcompress.InputError, match="shape"):
            f.stream("v", 3, "f4", abs_error=1)
    with pytest.raises(tcompress.InputError, match="wider dtype"), tcompress.create(tmp_path / "g.tcz") as f:
        f.stream("v", (), "f4", abs_error=1e-9).append(300.1)


def test_append_copies_and_waits_only_when_memory_is_full(tmp_path, monkeypatch):
    gate, encode_box = threading.Event(), chunk_tasks.encode_box
    monkeypatch.setattr(chunk_tasks, "encode_box", lambda *args: gate.wait() and encode_box(*args))
    step = np.zeros(1000)

    def simulate():
        for step[:] in range(40):
            stream.append(step)

    with tcompress.create(tmp_path / "f.tcz", memory=25 * step.nbytes) as f:
        stream = f.stream("v", 1000, lossless=True)
        (simulation := threading.Thread(target=simulate)).start()
        simulation.join(0.3)
        held = len(stream)
        gate.set()
        simulation.join()
    assert held == 10
    assert read(tmp_path / "f.tcz")[:, 0].tolist() == list(range(40))


def test_a_stream_of_rough_steps_keeps_to_its_memory(tmp_path):
    memory, steps = 64 << 20, smooth((8, 50, 60, 70), noise=0.01)
    tcompress.encode(steps, pointwise_rel_error=1e-3)  # loading the kernels is no part of the budget
    tracemalloc.start()
    with tcompress.create(tmp_path / "f.tcz", memory=memory) as f:
        append_all(f.stream("v", (50, 60, 70), "f4", pointwise_rel_error=1e-3), [*steps] * 6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < memory


def test_a_reader_sees_flushed_steps_and_a_second_writer_is_refused(tmp_path):
    path = tmp_path / "f.tcz"
    with tcompress.create(path) as f:
        with pytest.raises(tcompress.InputError, match="another writer"):
            tcompress.create(path)
        stream = f.stream("v", lossless=True, chunks=(2,))
        append_all(stream, range(5))
        f.flush()
        with tcompress.open(path) as early:
            stream.truncate(1)
            append_all(stream, range(10, 15))
            assert early["v"][:].tolist() == [0, 1, 2, 3, 4]
        assert read(path).tolist() == [0]
        for mode in ("append", "overwrite"):
            with pytest.raises(tcompress.InputError, match="another writer"):
                tcompress.create(path, **{mode: True})
    assert read(path).tolist() == [0, 10, 11, 12, 13, 14]


def test_an_attribute_that_cannot_be_stored_loses_no_step(tmp_path):
    with pytest.raises(tcompress.InputError, match="started"), tcompress.create(tmp_path / "f.tcz") as f:
        f.stream("v", lossless=True).append(1)
        f.attrs["started"] = object()
    assert read(tmp_path / "f.tcz").tolist() == [1]


def test_an_exception_in_the_simulation_loses_no_step(tmp_path):
    with pytest.raises(ZeroDivisionError), tcompress.create(tmp_path / "f.tcz") as f:
        append_all(f.stream("v", lossless=True), (1 / n for n in (2, 1, 0)))
    assert read(tmp_path / "f.tcz").tolist() == [0.5, 1]


def test_an_interrupt_while_closing_keeps_the_blocks_that_were_written(tmp_path, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), tcompress.create(tmp_path / "f.tcz") as f:
        append_all(f.stream("v", lossless=True, chunks=(2,)), range(4))
        file_of(f).background.wait()
        monkeypatch.setattr(file_of(f).background, "wait", interrupt)
    assert read(tmp_path / "f.tcz").tolist() == [0, 1, 2, 3]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_inherits_no_lock_from_the_background(tmp_path):
    lock, taken = threading.Lock(), threading.Event()  # stands for those of the compiler and of imports

    def job():
        with lock:
            taken.set()
            time.sleep(0.2)

    with tcompress.create(tmp_path / "f.tcz") as f:
        file_of(f).background.submit(job, 0)
        taken.wait()
        if not (child := os.fork()):
            os._exit(lock.locked())
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    "start",
    [
        "simulate()",
        "threading.Thread(target=simulate).start()",
        "multiprocessing.get_context('fork').Process(target=simulate).start()",
    ],
)
def test_a_writer_left_open_is_closed_at_exit(tmp_path, start):
    code = """
import multiprocessing, threading, numpy as np, tcompress

def simulate():
    stream = tcompress.create("f.tcz", workers=2).stream("v", (10, 12), "f4", abs_error=0.01, chunks=(7, 5, 12))
    if threading.current_thread() is not threading.main_thread():
        threading.main_thread().join()
    for step in np.load("steps.npy"):
        stream.append(step)
"""
    np.save(tmp_path / "steps.npy", HISTORIES["steady"])
    subprocess.run([sys.executable, "-c", code + start], check=True, cwd=tmp_path)
    assert_promises(HISTORIES["steady"], read(tmp_path / "f.tcz"), abs_error=0.01)


def test_many_flushes_cost_a_bounded_number_of_bytes_each(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    path, sizes = tmp_path / "f.tcz", []
    with tcompress.create(path) as f:
        for n in range(100):
            f.write(f"fixed{n}", b"a", lossless=True, attrs={"id": np.random.default_rng(n).bytes(50)})
        stream = f.stream("v", (), "S4", lossless=True)
        for n in range(1100):
            stream.append(b"%d" % n)
            f.flush()
            sizes.append(path.stat().st_size)
    assert sizes[-1] - sizes[-101] < 100 * 2000
    assert read(path).tolist() == [b"%d" % n for n in range(1100)]


def simulate(path, steps, flushed):
    """Carry on with two streams from where both have got to, and tell each flush."""
    with tcompress.create(path, append=True, workers=1) as f:
        streams = [f.stream(name, (10, 12), "f4", abs_error=1e-2, chunks=(3, 10, 6)) for name in "vw"]
        start = min(map(len, streams))
        for stream in streams:
            stream.truncate(start)
        for n in range(start, len(steps)):
            for stream in streams:
                stream.append(steps[n])
            if n % 5 == 4:
                f.flush()
                flushed(n + 1)


def assert_survives(path, steps, flushed):
    for name in "vw" if flushed else "":
        kept = read(path, name)
        assert len(kept) >= flushed
        assert_promises(steps[: len(kept)], kept, abs_error=1e-2)
    simulate(path, steps, lambda _: None)
    for name in "vw":
        assert_promises(steps, read(path, name), abs_error=1e-2)


def fail_at(monkeypatch, budget, failure):
    """Let so many writes through. The next gets half way, if it is a frame, and then all fail."""
    calls, pwrite = itertools.count(), os.pwrite

    def limited(fd, data, offset):
        call = next(calls)
        if call == budget and len(data) > 56:
            return pwrite(fd, data[: len(data) // 2], offset)
        return pwrite(fd, data, offset) if call < budget else failure()

    monkeypatch.setattr(os, "pwrite", limited)
    return calls


@pytest.fixture
def writes(tmp_path, monkeypatch):
    """How many writes a whole simulation takes."""
    with monkeypatch.context() as patch:
        calls = fail_at(patch, 10**9, None)
        simulate(tmp_path / "whole.tcz", HISTORIES["steady"], lambda _: None)
    return next(calls)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_writer_killed_at_50_points_loses_no_flushed_step(tmp_path, monkeypatch, writes):
    steps = HISTORIES["steady"]
    for point in np.random.default_rng(0).choice(writes, 50, replace=False):
        path, (receiver, sender) = tmp_path / f"{point}.tcz", os.pipe()
        if not (child := os.fork()):
            try:
                fail_at(monkeypatch, point, lambda: os.kill(os.getpid(), signal.SIGKILL))
                simulate(path, steps, lambda n, sender=sender: os.write(sender, bytes([n])))
            finally:
                os._exit(0)
        os.close(sender)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        with os.fdopen(receiver, "rb") as pipe:
            assert_survives(path, steps, max(pipe.read(), default=0))


def test_a_full_disk_is_reported_and_loses_no_flushed_step(tmp_path, monkeypatch, writes):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    for point in range(0, writes, 3):
        path, flushed = tmp_path / f"{point}.tcz", [0]
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            fail_at(patch, point, full)
            simulate(path, HISTORIES["steady"], flushed.append)
        assert_survives(path, HISTORIES["steady"], flushed[-1])


def test_nothing_is_committed_after_a_failed_sync(tmp_path, monkeypatch):
    def fail_once(_):
        monkeypatch.undo()
        raise OSError(errno.EIO, "the disk lost a page")

    with pytest.raises(OSError, match="lost a page"), tcompress.create(tmp_path / "f.tcz") as f:
        (stream := f.stream("v", lossless=True)).append(1)
        f.flush()
        stream.append(2)
        monkeypatch.setattr(os, "fsync", fail_once)
        f.flush()
    assert read(tmp_path / "f.tcz").tolist() == [1]


def test_a_file_system_without_locks_can_be_written(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(524, "what Cray's DVS answers")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(fcntl, "fcntl", unsupported)
    with tcompress.create(tmp_path / "f.tcz") as f:
        f.stream("v", lossless=True).append(1)
    assert read(tmp_path / "f.tcz").tolist() == [1]


def test_new_attributes_are_kept_though_no_step_follows(tmp_path):
    for units in ("C", "K"):
        with tcompress.create(tmp_path / "f.tcz", append=True) as f:
            f.stream("v", lossless=True, attrs={"units": units})
    with tcompress.open(tmp_path / "f.tcz") as f:
        assert f["v"].attrs == {"units": "K"}


def test_a_quota_that_the_system_enforces_loses_no_flushed_step(tmp_path):
    import resource

    simulate(tmp_path / "whole.tcz", HISTORIES["steady"], lambda _: None)
    flushed, limits = [], resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((tmp_path / "whole.tcz").stat().st_size * 2 // 3, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            simulate(tmp_path / "f.tcz", HISTORIES["steady"], flushed.append)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_survives(tmp_path / "f.tcz", HISTORIES["steady"], flushed[-1])
