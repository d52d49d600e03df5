"""Recovering a joined archive that was cut or damaged within its last append."""

from contextlib import closing

import netCDF4
import pytest
from sample_files import add, wave

import tcompress
from tcompress import encode_file, verify_file
from tcompress.container.format.frames import Kind
from tcompress.container.read.scan import scan
from tcompress.container.read.storage import Storage
from tcompress.container.write.catalog import Catalog
from tcompress.files.revising import copying


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    """The last file is the first to differ in `depth`, and in the packing of `packed`: both are stored anew."""
    folder = tmp_path_factory.mktemp("grown")
    paths, packed = [folder / f"{step}.nc" for step in range(3)], folder / "run.tcz"
    for step, (path, values) in enumerate(zip(paths, wave((3, 1, 70, 80)))):
        with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
            for dim, length in {"time": None, "y": 70, "x": 80}.items():
                file.createDimension(dim, length)
            add(file, "u", values, ("time", "y", "x"))
            add(file, "depth", wave((1, 70, 80))[0] + step // 2, ("y", "x"))
            add(file, "packed", (values * 50).astype("i2"), ("time", "y", "x"), scale_factor=0.02 + step // 2 / 100)
    keywords = {"abs_error": 0.1, "concat": "time", "effort": "fast"}
    encode_file(paths[:2], packed, **keywords)
    start = packed.stat().st_size
    encode_file(paths[2], packed, append=True, **keywords)
    storage = Storage(packed)
    frames = [each for each in scan(storage, storage.size(), {}) if each.offset >= start]
    storage.close()
    assert [each.kind for each in frames[-2:]] == [Kind.DECLARATION, Kind.ROOT]
    return packed.read_bytes(), frames, paths


def recovered(folder, data):
    (folder / "bad.tcz").write_bytes(data)
    return tcompress.recover(folder / "bad.tcz", folder / "good.tcz", overwrite=True), folder / "good.tcz"


def test_a_lost_root_loses_no_member(grown, tmp_path):
    data, _, paths = grown
    losses, path = recovered(tmp_path, data[:-20])
    assert not losses
    assert verify_file(path, paths)


def test_a_compacted_archive_needs_no_last_root_either(grown, tmp_path, monkeypatch):
    data, _, paths = grown
    (path := tmp_path / "run.tcz").write_bytes(data)
    monkeypatch.setattr(copying, "LEAST_WASTE_BYTES", -len(data))
    with closing(Catalog(path, append=True, overwrite=False).output) as output:
        copying.compact(output)
    assert path.stat().st_size < len(data)
    losses, path = recovered(tmp_path, path.read_bytes()[:-20])
    assert not losses
    assert verify_file(path, paths)


def test_a_cut_append_leaves_the_earlier_members_and_is_reported(grown, tmp_path):
    data, frames, paths = grown
    for frame in frames[:-1]:
        losses, path = recovered(tmp_path, data[: frame.offset + 5])
        assert losses
        assert verify_file(path, paths[:2])


def test_no_chunk_of_an_earlier_type_stands_in_for_a_damaged_one(grown, tmp_path):
    data, frames, _ = grown
    with tcompress.open(recovered(tmp_path, data)[1]) as file:
        whole = {name: file[name][...] for name in file}
    for frame in frames[:-2]:
        middle = frame.offset + frame.size // 2
        losses, path = recovered(tmp_path, data[:middle] + b"spoilt" + data[middle + 6 :])
        assert losses
        with tcompress.open(path) as file:
            for name, values in whole.items():
                wrong = file[name][...] != values
                for loss in (each for each in losses if each.name == name):
                    wrong[loss.box.slices] = False
                assert not wrong.any()


def test_a_recovered_file_can_lose_its_root_too(grown, tmp_path):
    data, _, paths = grown
    for _ in range(2):
        losses, path = recovered(tmp_path, data[:-20])
        data = path.read_bytes()
        assert not losses
    assert verify_file(path, paths)
