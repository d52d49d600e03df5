"""Steps and blocks of one field share chunks, and each still keeps every promise by itself."""

import h5py
import numpy as np
import pytest
from promises import same_bits, smooth

import tcompress
from tcompress.container.read import shared
from tcompress.container.read.file import StoredFile

SERIES = smooth((12, 40, 110))
STEPS = {f"step_{number}/u": step for number, step in enumerate(SERIES)}
FIELD = smooth((32, 32, 32))
BLOCKS = FIELD.reshape(4, 8, 4, 8, 4, 8).transpose(4, 2, 0, 1, 3, 5).reshape(64, 8, 8, 8)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def encoded(datasets, **keywords):
    """Return the decoded datasets, and the names of those that share a chunk."""
    with h5py.File("a.h5", "w") as file:
        file.update(datasets)
    tcompress.encode_file("a.h5", "a.tcz", overwrite=True, **{"effort": "default"} | keywords)
    assert tcompress.verify_file("a.tcz", "a.h5")
    with StoredFile("a.tcz") as file:
        return {name: each[...] for name, each in file.items()}, {n for n, v in file.items() if v.entries()[0].shared}


def test_steps_are_decoded_once_and_read_like_any_variable(monkeypatch):
    decoded, sharing = encoded(STEPS, abs_error=1e-3)
    assert sharing == {*STEPS}
    calls, decode = [], shared._decoded
    monkeypatch.setattr(shared, "_decoded", lambda *given: calls.append(1) or decode(*given))
    with tcompress.open("a.tcz", memory=1 << 12) as file:
        for name, values in decoded.items():
            assert same_bits(file[name][3, [7, 2]], values[3, [7, 2]])
            assert file[name].mean() == pytest.approx(values.mean(dtype=float))
            assert file[name].summary.max_error == np.abs(values.astype(float) - STEPS[name]).max()
    assert len(calls) == 1


def test_each_step_keeps_its_own_range_extremes_zeros_holes_and_mean():
    steps = {name: np.maximum(step, 0) * (1 + number / 4) for number, (name, step) in enumerate(STEPS.items())}
    steps["step_3/u"][5, 5:9], steps["step_4/u"][6, 6] = np.nan, -9999
    decoded, sharing = encoded(steps, range_error=1e-2)
    for name, values in steps.items():
        present = values >= 0
        before, after = values[present], decoded[name][present]
        assert same_bits(values[~present], decoded[name][~present]) and not after[before == 0].any()
        assert (after.min(), after.max()) == (before.min(), before.max())
        assert np.abs(after - before).max() <= 1e-2 * np.ptp(before) >= 100 * abs(np.mean(after - before))
    assert sharing


def test_small_blocks_are_one_field_and_small_tables_stay_exact():
    blocks = {f"domain{number}/density": block for number, block in enumerate(BLOCKS)}
    blocks["domain7/density"] = np.full((8, 8, 8), 0.5, "f4")
    tables = {f"domain{number}/transform": block[0, :4, :4] for number, block in enumerate(BLOCKS)}
    decoded, sharing = encoded(blocks | tables, range_error=1e-3)
    assert sharing == {*blocks} - {"domain7/density"}
    assert all(same_bits(decoded[name], values) for name, values in tables.items())
    assert all(np.abs(decoded[name] - values).max() <= 1e-3 * np.ptp(values) for name, values in blocks.items())


def test_a_quiet_block_does_not_have_a_bound_refused():
    blocks = {f"b{number}/density": block * (1e-6 if number == 3 else 1) for number, block in enumerate(BLOCKS)}
    assert encoded(blocks, abs_error=1e-3)[1]


def test_tune_counts_on_sharing(tmp_path):
    encoded(STEPS, range_error=1e-3)
    (size,) = tcompress.tune_file("a.h5", ladder=[1e-3], effort="default").stored_bytes
    assert size == pytest.approx((tmp_path / "a.tcz").stat().st_size, rel=0.15)


def test_recovery_saves_shared_variables_and_damage_names_them(tmp_path):
    decoded, _ = encoded({"a": np.arange(3)} | STEPS, abs_error=1e-3)
    data = (tmp_path / "a.tcz").read_bytes()
    (tmp_path / "cut.tcz").write_bytes(data[:-1])
    assert tcompress.recover("cut.tcz", "saved.tcz") == []
    with StoredFile("saved.tcz") as file:
        assert not file.check() and all(same_bits(file[name][...], decoded[name]) for name in decoded)
    at = StoredFile("a.tcz")["step_1/u"].entries()[0].offset + 50
    (tmp_path / "bad.tcz").write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
    with tcompress.open("bad.tcz") as file, pytest.raises(tcompress.CorruptError, match="'step_1/u' is damaged"):
        file["step_1/u"][0]
    assert {loss.name for loss in tcompress.recover("bad.tcz", "rest.tcz")} == {*STEPS}


def test_a_filtered_file_has_chunks_for_each_step():
    encoded(STEPS, abs_error=1e-3)
    tcompress.encode_file("a.h5", "b.h5", abs_error=1e-3)
    assert tcompress.verify_file("b.h5", "a.h5")


@pytest.mark.parametrize(
    "dtype, scale, bounds",
    [
        ("f2", 1, {"range_error": 1e-2}),
        (">f8", 1e200, {"range_error": 1e-4}),
        ("f4", 1, {"pointwise_rel_error": 1e-2}),
        ("i2", 3000, {"abs_error": {"density": 5}}),
        ("f4", 1, {"psnr": 60}),
    ],
    ids=str,
)
def test_blocks_of_any_type_keep_any_bound(dtype, scale, bounds):
    blocks = {f"b{number}/density": (block.astype(float) * scale).astype(dtype) for number, block in enumerate(BLOCKS)}
    decoded, _ = encoded(blocks, **bounds)
    assert any(not np.array_equal(decoded[name], values) for name, values in blocks.items())
