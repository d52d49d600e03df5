"""Deleting sources: only after verification, and never with loss, wherever the process dies."""

import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import pytest
from sample_files import netcdf, run, wave
from sample_trees import contents, modes_and_times, paths_in, sample_tree, statuses, step

import tcompress
from tcompress import decode_tree, encode_tree, verify_tree
from tcompress.base import disk
from tcompress.files import encode
from tcompress.files.verify import Verification

LOSSLESS = {"lossless": True, "rule": [{"files": "ocean/*.nc", "concat": "time"}]}
# For each tree and count that it is sent, this forks a job that is killed before so many changes to the disk.
KILLER = """
import itertools, json, os, signal, sys
import tcompress

def die_at(count):
    changes = itertools.count(1)
    def hook(event, arguments):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (is_write or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")) and next(changes) == count:
            os.kill(os.getpid(), signal.SIGKILL)
    sys.addaudithook(hook)
    return changes

for line in sys.stdin:
    source, target, policy, count = json.loads(line)
    if count and (child := os.fork()):
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    changes = die_at(count)
    result = tcompress.encode_tree(source, target, policy=policy, remove=True, workers=1)
    if count:
        os._exit(not result)
    print(next(changes), flush=True)
"""


@pytest.fixture
def trees(tmp_path):
    return sample_tree(tmp_path / "archive"), tmp_path / "packed", tmp_path / "restored"


def test_a_kill_at_any_point_loses_no_source(tmp_path):
    with subprocess.Popen([sys.executable, "-c", KILLER], stdin=-1, stdout=-1, text=True) as killer:

        def pack(folder, count):
            print(json.dumps([f"{folder}/in", f"{folder}/out", LOSSLESS, count]), file=killer.stdin, flush=True)
            return int(killer.stdout.readline())

        for name in ("warm", "counted"):  # The first run also loads the compiled code.
            changes = pack(sample_tree(tmp_path / name / "in").parent, 0)
        rng, kills = random.Random(0), 0
        for count in sorted(rng.sample(range(1, changes), 16)):
            folder = sample_tree(tmp_path / str(count) / "in").parent
            before, times = contents(folder / "in"), modes_and_times(folder / "in")
            for each in (count, rng.randrange(1, changes // 2)):  # The rerun is killed too.
                kills += pack(folder, each) == -signal.SIGKILL
                if (folder / "out").exists():
                    decode_tree(folder / "out", folder / f"back{each}", overwrite=True)
                assert contents(folder / f"back{each}") | contents(folder / "in") == before
            assert not encode_tree(folder / "in", folder / "out", policy=LOSSLESS, remove=True).failed
            assert not list((folder / "in").rglob("*.nc"))
            assert [path.name for path in (folder / "out/.tcompress").iterdir()] == ["manifest.jsonl"]
            assert verify_tree(folder / "out", folder / "in") and decode_tree(folder / "out", folder / "back")
            assert (contents(folder / "back"), modes_and_times(folder / "back")) == (before, times)
    assert kills > 20


def test_a_series_that_was_half_removed_is_not_redone(trees, monkeypatch):
    archive, packed, restored = trees
    before, unlink = contents(archive), Path.unlink

    def refuse(path, **options):
        if path.name == "sea_2.nc":
            raise PermissionError("read-only")
        unlink(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", refuse)
        assert encode_tree(archive, packed, policy=LOSSLESS, remove=True).failed[0].removed == ["ocean/sea_1.nc"]
    result = encode_tree(archive, packed, range_error=0.1, remove=True, overwrite=True)
    assert result.counts == {"skipped": 3, "removed": 2}
    assert decode_tree(packed, restored)
    assert contents(restored) == before


def test_the_only_copy_is_never_replaced(trees):
    archive, packed, restored = trees
    encode_tree(archive, packed, policy=LOSSLESS, remove=True)
    before = contents(packed)
    step(archive / "atm/y.nc", 8)
    for number in (2, 11, 12):
        step(archive / f"ocean/sea_{number}.nc", number + 20, ("T", "Q1"))
    result = encode_tree(archive, packed, policy=LOSSLESS, remove=True, overwrite=True)
    assert ["only copy" in each.error for each in result.failed] == [True, True]
    assert sorted(path.name for path in archive.rglob("*.nc")) == ["sea_2.nc", "y.nc"]
    after = contents(packed)
    assert after.pop("ocean/sea.joined-2.tcz") and after == before
    assert decode_tree(packed, restored).counts == {"restored": 8}


def test_a_series_is_not_redone_without_a_file_that_has_since_been_damaged_or_deleted(trees):
    archive, packed, _ = trees
    encode_tree(archive, packed, policy=LOSSLESS)
    before = contents(packed)
    step(archive / "ocean/sea_1.nc", 0, ("T", "Q1"))
    for harm in (lambda path: os.truncate(path, 0), os.unlink):
        harm(archive / "ocean/sea_2.nc")
        assert "only copy of ocean/sea_2.nc" in encode_tree(archive, packed, policy=LOSSLESS).failed[-1].error
        assert contents(packed) == before


def test_nothing_is_written_or_removed_unless_it_passes(trees, monkeypatch):
    archive, packed, _ = trees
    before = contents(archive)
    monkeypatch.setattr(encode, "verify_file", lambda *_, **__: Verification("", False, True, ["a breach"], []))
    assert encode_tree(archive, packed, lossless=True, remove=True).counts == {"copied": 1, "failed": 5}
    assert not list(packed.rglob("*.tcz"))
    assert encode_tree(archive, packed, lossless=True)
    assert encode_tree(archive, packed, lossless=True, remove=True).counts == {"skipped": 1, "failed": 5}
    assert "a breach" in run("encode", archive / "atm/y.nc", "--lossless", "--rm", status=1)
    assert contents(archive) == before


@pytest.mark.parametrize("is_tree", [True, False])
def test_the_output_and_its_folder_are_synced_first(tmp_path, monkeypatch, is_tree):
    source, synced, sync = step(tmp_path / "in/x.nc"), [], disk.sync
    target = tmp_path / "out/x.nc.tcz"
    target.parent.mkdir()

    def note(path):
        sync(path)
        if source.exists() and (path.is_file() or target.exists()):
            synced.append(path.stat().st_ino)

    monkeypatch.setattr(disk, "sync", note)
    if is_tree:
        encode_tree(source.parent, target.parent, lossless=True, remove=True)
    else:
        assert tcompress.encode_file(source, target, lossless=True, remove=True).removed == [str(source)]
    assert not source.exists()
    assert {target.stat().st_ino, target.parent.stat().st_ino} <= set(synced)


def linked_files(folder):
    folder.mkdir()
    for name in ("part", "linked", "described", "free", "pointed"):
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file["T"] = wave()
    with h5py.File(folder / "master.h5", "w") as file:
        layout = h5py.VirtualLayout(wave().shape, "f4")
        layout[...] = h5py.VirtualSource("part.h5", "T", wave().shape)
        file.create_virtual_dataset("T", layout)
        file["more"] = h5py.ExternalLink("linked.h5", "/T")
    (folder / "view.xmf").write_text('<DataItem Format="HDF">\n described.h5:/T</DataItem>')
    (folder / "latest").symlink_to("pointed.h5")
    return folder


def test_a_source_stays_while_a_file_that_stays_needs_it(tmp_path):
    folder = linked_files(tmp_path / "in")
    policy = {"lossless": True, "rule": [{"files": "master.h5", "copy": True}]}
    result = encode_tree(folder, tmp_path / "out", policy=policy, remove=True)
    assert [path for each in result.files for path in each.removed] == ["free.h5"]
    assert sum("needed by" in note for each in result.files for note in each.notes) == 4
    assert encode_tree(folder, tmp_path / "out", lossless=True, remove=True, dry_run=True).counts["removed"] == 3
    result = encode_tree(folder, tmp_path / "out", lossless=True, remove=True)
    assert (result.counts["removed"], statuses(result)["master.h5"]) == (3, "encoded")
    assert paths_in(folder) == ["described.h5", "latest", "pointed.h5", "view.xmf"]
    assert decode_tree(tmp_path / "out", tmp_path / "back")
    with h5py.File(tmp_path / "back/master.h5") as file:
        assert (file["T"][:] == wave()).all() and (file["more"][:] == wave()).all()


def test_single_files_stay_too_while_they_are_needed(tmp_path, monkeypatch):
    monkeypatch.chdir(linked_files(tmp_path / "in"))
    output = run("encode", "part.h5", "latest", "free.h5", "--lossless", "--rm")
    assert "needed by master.h5" in output and "is a symbolic link" in output and "removed free.h5" in output
    results = json.loads(run("encode", "linked.h5", "master.h5", "--lossless", "--rm", "--json"))
    assert [each["removed"] for each in results] == [["linked.h5"], ["master.h5"]]
    assert sorted(path.name for path in Path().glob("*.h5")) == ["described.h5", "part.h5", "pointed.h5"]


def test_an_archive_that_has_grown_is_not_redone_even_if_it_is_damaged(tmp_path):
    source, packed = tmp_path / "in", tmp_path / "out"
    keywords = {"concat": "time", "range_error": 1e-3, "effort": "fast"}
    source.mkdir()
    for number, folder in enumerate((source, source, tmp_path)):
        netcdf(folder / f"s{number}.nc", "NETCDF3_CLASSIC", number, start=6 * number)
    assert tcompress.encode_tree(source, packed, **keywords)
    tcompress.encode_file(tmp_path / "s2.nc", archive := packed / "s.joined.tcz", append=True, remove=True)
    damaged = bytearray(archive.read_bytes())
    damaged[len(damaged) // 3] ^= 1
    archive.write_bytes(damaged)
    assert "added to" in tcompress.encode_tree(source, packed, **keywords).failed[0].error
    assert archive.read_bytes() == damaged
