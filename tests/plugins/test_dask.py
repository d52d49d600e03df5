"""Encoding on a two-worker cluster on loopback."""

import os
import signal
import tracemalloc

import netCDF4
import numpy as np
import pytest
from click.testing import CliRunner
from promises import assert_promises, same_bits, smooth

import tcompress
from tcompress.cli import cli
from tcompress.spec.settings import Settings

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
tdask = pytest.importorskip("tcompress.plugins.dask")

VALUES = smooth((24, 30, 36))
VALUES[3, 4, 5], VALUES[10:, :9] = -9999, np.nan


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "set_as_default": False}
    with distributed.Client(n_workers=2, threads_per_worker=1, **options) as client:
        yield client


def assert_same_as_local(tmp_path, source, client, **settings):
    with tcompress.create(tmp_path / "f.tcz") as f:
        local = f.write("local", VALUES, chunks=(8, 16, 36), **settings)
        remote = tdask.write(f, "remote", source, client=client, chunks=(8, 16, 36), **settings)
    assert (remote.sentinels, remote.nbytes) == ((-9999,), local.nbytes)
    with tcompress.open(tmp_path / "f.tcz") as f:
        assert same_bits(f["remote"][...], f["local"][...])
        assert_promises(VALUES, f["remote"][...], fill_value=-9999, **settings)


@pytest.mark.parametrize("bounds", [{"l2_error": 1e-3}, {"range_error": 1e-3, "range_per": 1}])
def test_a_cluster_gives_the_values_of_a_local_run(tmp_path, client, bounds):
    assert_same_as_local(tmp_path, da.from_array(VALUES, (5, 30, 7)), client, **bounds)


def test_a_cluster_writes_tiers(tmp_path, client):
    with tcompress.create(tmp_path / "f.tcz") as f:
        tdask.write(f, "v", da.from_array(VALUES, (5, 30, 7)), client=client, chunks=(8, 16, 36), psnr=80, tiers=[10])
    for tier, psnr in enumerate([60, 80]):
        with tcompress.open(tmp_path / "f.tcz", tier=tier) as f:
            assert_promises(VALUES, f["v"][...], fill_value=-9999, psnr=psnr)


def test_so_do_threads_with_no_cluster(tmp_path):
    assert_same_as_local(tmp_path, da.from_array(VALUES, (5, 30, 7)), None, psnr=60)
    with tcompress.create(tmp_path / "odd.tcz") as f:
        assert tdask.write(f, "scalar", da.ones(3).sum(), psnr=60).maximum == 3
        assert tdask.write(f, "empty", da.ones((0, 3)), psnr=60).chunks == 0
        with pytest.raises(tcompress.InputError, match="shape"):
            tdask.write(f, "unknown", da.ones(3)[da.ones(3) > 0], psnr=60)


def block_sums(client, source, shape):
    blocks = tdask.Cluster(client).blocks(source, Settings.of(source.dtype, source.shape, {"lossless": True}), shape)
    return [total for _, total in blocks.map(lambda values, *_: values.sum())]


def test_a_mapped_file_is_not_copied_into_memory(tmp_path):
    np.save(tmp_path / "v.npy", np.zeros((64, 128, 128)))
    source = np.load(tmp_path / "v.npy", mmap_mode="r")
    tracemalloc.start()
    sums = block_sums(None, source, (8, 128, 128))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sums == [0] * 8
    assert peak < source.nbytes / 2
    assert_same_as_local(tmp_path, np.ma.masked_invalid(VALUES), None, abs_error=1e-3)


def test_many_results_come_back_in_few_trips(client, monkeypatch):
    trips, gather = [], client.gather
    monkeypatch.setattr(client, "gather", lambda futures: trips.append(1) or gather(futures))
    assert block_sums(client, np.arange(40), (1,)) == list(range(40))
    assert len(trips) == 1


def test_workers_read_for_themselves_and_one_may_die(tmp_path, client):
    np.save(tmp_path / "v.npy", VALUES)
    home = os.getpid()

    class Source:
        shape, dtype = VALUES.shape, VALUES.dtype

        def __getitem__(self, key):
            assert os.getpid() != home
            if key[0].start == 8 and (tmp_path / "armed").exists():
                try:
                    (tmp_path / "armed").rename(tmp_path / "fired")
                    os.kill(os.getpid(), signal.SIGKILL)
                except FileNotFoundError:
                    pass
            return np.load(tmp_path / "v.npy")[key]

    def arm(stage, _):
        seen.append(stage)
        if seen.count("survey") == 6 and stage == "survey":
            (tmp_path / "armed").touch()

    seen = []
    with tcompress.create(tmp_path / "f.tcz") as f:
        f.write("local", VALUES, chunks=(8, 16, 36), range_error=1e-3)
        tdask.write(f, "remote", Source(), client=client, chunks=(8, 16, 36), range_error=1e-3, progress=arm)
    assert (tmp_path / "fired").exists()
    assert seen.count("encode") == 6
    with tcompress.open(tmp_path / "f.tcz") as f:
        assert same_bits(f["remote"][...], f["local"][...])


def test_variables_open_as_dask_arrays(tmp_path, client):
    with tcompress.create(tmp_path / "f.tcz") as f:
        stream = f.stream("v", (30, 36), "f4", abs_error=1e-3, chunks=(10, 16, 36))
        for n, step in enumerate(VALUES):
            stream.append(step)
            if n == 2:
                f.flush()
    with tcompress.open(tmp_path / "f.tcz") as f:
        array, whole = tdask.to_dask(f["v"]), f["v"][...]
    assert array.chunks == ((3, 10, 10, 1), (16, 14), (36,))
    assert same_bits(client.compute(array[2:, ::2]).result(), whole[2:, ::2])
    assert same_bits(array[:, [5, 1]].compute(), whole[:, [5, 1]])


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_the_command_encodes_files_on_the_cluster(tmp_path, client, monkeypatch, format):
    monkeypatch.chdir(tmp_path)
    fields = {"large": smooth((2, 24, 60, 72)), "small": smooth((2, 60, 72))}
    for step in range(2):
        with netCDF4.Dataset(f"step{step}.nc", "w", format=format) as data:
            for name, length in zip("tzyx", (None, 24, 60, 72)):
                data.createDimension(name, length)
            data.createVariable("x", "f4", "x")[:] = np.arange(72)
            data.createVariable("small", "f4", tuple("tyx"))[0] = fields["small"][step]
            large = data.createVariable("large", "f4", tuple("tzyx"), zlib=True, chunksizes=(1, 24, 60, 72))
            large[0] = fields["large"][step]
    command = ["encode", "step0.nc", "step1.nc", "--concat", "t", "--range-error", "1e-3", "--memory", "1MiB"]
    with distributed.get_task_stream(client) as tasks:
        for more in (["-o", "local.tcz"], ["-o", "remote.tcz", "--scheduler", client.scheduler.address]):
            result = CliRunner().invoke(cli, command + more, catch_exceptions=False)
            assert result.exit_code == 0, result.output
    with tcompress.open("local.tcz") as local, tcompress.open("remote.tcz") as remote:
        for name in local:
            assert same_bits(remote[name][...], local[name][...])
        chunks = sum(local[name].summary.chunks for name in fields)
    assert sum("encode_share" in str(task["key"]) for task in tasks.data) == chunks
