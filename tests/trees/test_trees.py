"""Folders there and back."""

import json
import os
import shutil
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sample_files import arrays, run, wave
from sample_trees import EXAMPLE_POLICY, contents, modes_and_times, paths_in, sample_tree, statuses, step

import tcompress
from tcompress import decode_tree, encode_tree, summarize_tree, verify_tree
from tcompress.files.trees import packer

POLICY = tomllib.loads(EXAMPLE_POLICY)
LOSSLESS = {"lossless": True, "rule": [{"files": "ocean/*.nc", "concat": "time"}]}


@pytest.fixture
def trees(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return sample_tree(tmp_path / "archive"), tmp_path / "packed", tmp_path / "restored"


def errors(result):
    return {each.stored: each.error for each in result.failed}


def test_from_a_folder_to_a_verified_archive_and_back(trees):
    archive, packed, restored = trees
    (archive.parent / "policy.toml").write_text(EXAMPLE_POLICY)
    words = "encode", "archive/", "-o", "packed/", "--policy", "policy.toml"
    assert "pointwise rel 0.01" in run(*words, "--dry-run")
    assert not packed.exists()
    assert json.loads(run(*words, "--verify", "--json"))["counts"] == {"copied": 1, "encoded": 5}
    stored = ["README", "atm/day/x.nc.tcz", "atm/y.nc.tcz", "ocean/sea.joined.tcz"]
    assert paths_in(packed) == sorted([*stored, "atm", "atm/day", "empty", "ocean"])
    assert "6 skipped" in run(*words)
    assert "6 verified" in run("verify", "packed", "archive")
    assert run("verify", "archive", "packed") == run("verify", "packed")
    listed = {each["stored"]: each for each in json.loads(run("info", "packed", "--json"))["files"]}
    assert listed["atm/day/x.nc.tcz"]["bounds"] == [
        {"range_error": 1e-3},
        {"range_error": 1e-3, "pointwise_rel_error": 1e-2},
    ]
    assert listed["ocean/sea.joined.tcz"]["sources"] == [f"ocean/sea_{number}.nc" for number in (1, 2, 10)]
    assert "sea.joined.tcz" in run("info", "packed")
    assert "6 restored" in run("decode", "packed", "-o", "restored/")
    assert modes_and_times(restored) == modes_and_times(archive)
    before, after = (arrays(root / "ocean/sea_10.nc")["T"] for root in (archive, restored))
    assert 0 < np.abs(before - after).max() < 0.1


def test_links_modes_and_awkward_names_come_back(trees):
    archive, packed, restored = trees
    tcompress.encode_file(archive / "atm/y.nc", archive / "atm/y.nc.tcz", range_error=0.1)
    (archive / "atm/y.nc.tcz.kept").write_text("not ours")
    (archive / "atm/day/x.nc.tcz").mkdir()
    shutil.copy(archive / "atm/y.nc", archive / "atm/day/x.nc.tcz/source.tcz")
    (archive / ".tcompress").write_text("not ours either")
    shutil.copy(archive / "atm/y.nc", archive / os.fsdecode(b"caf\xe9\n.nc"))
    (archive / "latest").symlink_to("./atm//y.nc")
    (archive / "dangling.tcz").symlink_to("/nowhere")
    (archive / "loop").symlink_to(".")
    (archive / "twin.nc").hardlink_to(archive / "atm/y.nc")
    (archive / "atm/README").hardlink_to(archive / "README")
    for name, mode in {"atm/y.nc": 0o400, "README": 0o751, "atm": 0o550, "ocean/sea_2.nc": 0o600}.items():
        (archive / name).chmod(mode)
        os.utime(archive / name, ns=(1, 123_456_789_123))
    assert not errors(encode_tree(archive, packed, policy=LOSSLESS, verify=True))
    assert not errors(verify_tree(packed, archive))
    assert not errors(decode_tree(packed, restored))
    assert contents(restored) == contents(archive)
    assert modes_and_times(restored) == modes_and_times(archive)
    assert (restored / ".tcompress").read_text() == "not ours either"
    assert (packed / "twin.nc.tcz").samefile(packed / "atm/y.nc.tcz")
    assert (restored / "twin.nc").samefile(restored / "atm/y.nc")
    assert (restored / "README").samefile(restored / "atm/README")
    assert not (packed / "ocean/sea.joined.tcz").stat().st_mode & 0o077
    assert r"caf\udce9" in run("info", packed)


def test_a_bad_file_is_named_and_the_rest_go_on(trees):
    archive, packed, _ = trees
    for name in ("atm/y.nc", "ocean/sea_2.nc"):
        os.truncate(archive / name, 2000)
    (archive / "nothing.nc").touch()
    os.mkfifo(archive / "pipe")
    expected = {"atm/y.nc": "failed", "ocean/sea_2.nc": "failed", "nothing.nc": "failed", "pipe": "ignored"}
    result = encode_tree(archive, packed, policy=POLICY)
    assert {path: status for path, status in statuses(result).items() if path in expected} == expected
    assert result.counts == {"copied": 1, "encoded": 3, "failed": 3, "ignored": 1}
    assert encode_tree(archive, packed, policy=POLICY).counts == {"skipped": 4, "failed": 3, "ignored": 1}
    assert "FAILED: nothing.nc" in run("encode", archive, "-o", packed, "--lossless", "--dry-run", status=1)
    step(archive / "ocean/sea_2.nc", 2, ("T", "Q1"))
    policy = POLICY | {"rule": [*POLICY["rule"], {"files": ["nothing.nc", "y.nc"], "copy": True}]}
    assert encode_tree(archive, packed, policy=policy).counts == {"skipped": 2, "encoded": 3, "copied": 2, "ignored": 1}
    assert not errors(verify_tree(packed, archive))


def test_a_rerun_redoes_only_what_changed(trees):
    archive, packed, restored = trees

    def redone(policy=POLICY):
        result = encode_tree(archive, packed, policy=policy)
        assert not errors(result) and not errors(verify_tree(packed, archive))
        return [each.stored for each in result.files if each.status != "skipped"]

    redone()
    status = (archive / "atm/y.nc").stat()
    os.utime(step(archive / "atm/y.nc", 3), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert redone() == ["atm/y.nc.tcz"]
    os.utime(archive / "atm/y.nc", (5, 5))
    assert redone() == []
    step(archive / "ocean/sea_11.nc", 11, ("T", "Q1"))
    os.truncate(packed / "atm/y.nc.tcz", 100)
    assert redone() == ["atm/y.nc.tcz", "ocean/sea.joined.tcz"]
    assert redone(POLICY | {"rule": POLICY["rule"][1:]}) == ["atm/day/x.nc.tcz", "atm/y.nc.tcz"]
    assert len(redone({"range_error": 1e-3})) == len(list((packed / "ocean").iterdir())) == 4
    assert "ocean/sea.joined.tcz" in redone()
    assert len(list((packed / "ocean").iterdir())) == 1
    assert decode_tree(packed, restored)
    assert modes_and_times(restored) == modes_and_times(archive)


def test_a_copy_of_both_trees_is_still_finished(trees, tmp_path):
    archive, packed, _ = trees
    encode_tree(archive, packed, policy=POLICY)
    copies = [shutil.copytree(root, f"{root}2", copy_function=shutil.copyfile) for root in (archive, packed)]
    assert verify_tree(copies[1], copies[0])
    assert "encoded" not in encode_tree(*copies, policy=POLICY).counts


def test_verify_notices_what_is_missing_extra_stale_or_damaged(trees):
    archive, packed, restored = trees
    encode_tree(archive, packed, policy=POLICY)
    step(archive / "new.nc")
    step(archive / "ocean/sea_2.nc", 3, ("T", "Q1"))
    (archive / "atm/y.nc").unlink()
    assert errors(verify_tree(packed)) == {}
    (packed / "atm/day/x.nc.tcz").unlink()
    (packed / "stray").touch()
    (packed / "README").write_text("What this run was")
    alone = {"atm/day/x.nc.tcz": "missing", "stray": "extra", "README": "has changed"}
    both = alone | {"new.nc.tcz": "missing", "ocean/sea.joined.tcz": "stale", "atm/y.nc.tcz": "extra"}
    for found, expected in ((verify_tree(packed), alone), (verify_tree(packed, archive), both)):
        assert errors(found).keys() == expected.keys()
        assert all(word in errors(found)[path] for path, word in expected.items())
    assert errors(decode_tree(packed, restored)).keys() == {"README", "atm/day/x.nc.tcz"}
    assert "FAILED: stray" in run("verify", packed, status=1)


def test_a_file_that_changes_while_it_is_read_is_not_stored(trees, monkeypatch):
    archive, packed, _ = trees
    write = packer.write_draft

    def write_and_change(draft, planner, ratio):
        summary = write(draft, planner, ratio)
        if planner.inputs.paths[0].name == "y.nc":
            os.utime(archive / "atm/y.nc", (7, 7))
        return summary

    monkeypatch.setattr(packer, "write_draft", write_and_change)
    assert "changed while" in errors(encode_tree(archive, packed, lossless=True, remove=True))["atm/y.nc.tcz"]
    assert (archive / "atm/y.nc").exists() and not (packed / "atm/y.nc.tcz").exists()


def test_the_output_may_lie_in_the_input_but_not_around_it(trees):
    archive, *_ = trees
    for _ in range(2):
        assert len(statuses(encode_tree(archive, archive / "packed", lossless=True))) == 6
    assert verify_tree(archive / "packed", archive)
    for target in (archive, archive.parent):
        assert "choose another folder" in run("encode", archive, "-o", target, "--lossless", status=1)
    assert "name that with -o" in run("encode", archive, "--lossless", status=1)


def test_what_came_from_elsewhere_is_replaced_only_by_force(trees, tmp_path):
    archive, packed, restored = trees
    encode_tree(archive, packed, lossless=True)
    other = step(tmp_path / "other/atm/y.nc", 7).parents[1]
    (other / "notes").write_text("new")
    (packed / "notes").write_text("old")
    before = contents(packed)
    assert errors(encode_tree(other, packed, lossless=True)).keys() == {"atm/y.nc.tcz", "notes"}
    assert contents(packed) == before
    assert encode_tree(other, packed, lossless=True, overwrite=True)
    assert decode_tree(packed, restored)
    assert decode_tree(packed, restored).counts == {"skipped": 7}
    (restored / "notes").write_text("edited")
    assert errors(decode_tree(packed, restored)).keys() == {"notes"}
    assert (restored / "notes").read_text() == "edited"
    assert decode_tree(packed, restored, overwrite=True)
    assert (restored / "notes").read_text() == "new"


def test_several_jobs_share_a_tree(trees):
    archive, packed, restored = trees
    before = contents(archive)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: encode_tree(archive, packed, policy=LOSSLESS, remove=True), range(3)))
    assert [errors(result) for result in results] == [{}] * 3
    assert [sum(each.counts.get(word, 0) for each in results) for word in ("encoded", "removed")] == [5, 5]
    assert decode_tree(packed, restored)
    assert contents(restored) == before


@pytest.mark.parametrize(("memory", "at_once"), [(1 << 30, 2), (1 << 20, 1)])
def test_files_run_side_by_side_only_as_memory_allows(tmp_path, monkeypatch, memory, at_once):
    (tmp_path / "in").mkdir()
    for number in range(2):
        np.save(tmp_path / f"in/{number}.npy", wave(seed=number))
    write, meeting, met = packer.write_draft, threading.Barrier(2), []

    def meet_and_write(*arguments):
        try:
            met.append(meeting.wait(30 if at_once == 2 else 0.3))
        except threading.BrokenBarrierError:
            met.append(0)
        return write(*arguments)

    monkeypatch.setattr(packer, "write_draft", meet_and_write)
    assert encode_tree(tmp_path / "in", tmp_path / "out", lossless=True, workers=2, memory=memory)
    assert len(set(met)) == at_once


def test_a_part_of_a_tree_or_one_without_its_manifest_still_decodes(trees, tmp_path):
    archive, packed, restored = trees
    encode_tree(archive, packed, policy=LOSSLESS)
    assert not errors(verify_tree(packed / "atm", archive / "atm"))
    assert decode_tree(packed / "atm", tmp_path / "atm")
    assert modes_and_times(tmp_path / "atm") == modes_and_times(archive / "atm")
    shutil.rmtree(packed / ".tcompress")
    assert decode_tree(packed, restored) and verify_tree(packed, archive) and summarize_tree(packed)
    assert contents(restored) == contents(archive)
    assert "no manifest" in verify_tree(packed).notes[0]


def test_a_damaged_manifest_loses_one_record_and_leads_nowhere_else(trees, tmp_path):
    archive, packed, restored = trees
    encode_tree(archive, packed, policy=LOSSLESS)
    manifest = packed / ".tcompress/manifest.jsonl"
    manifest.write_text(manifest.read_text().replace('"name":"y.nc"', '"name":"../../y.nc"') + '{"stored":"RE')
    assert errors(verify_tree(packed)).keys() == {"atm/y.nc.tcz"}
    assert decode_tree(packed, restored)
    assert contents(restored) == contents(archive)
    assert encode_tree(archive, packed, policy=LOSSLESS) and verify_tree(packed, archive)


def test_decoding_writes_through_no_link(trees, tmp_path):
    archive, packed, restored = trees
    encode_tree(archive, packed, lossless=True)
    restored.mkdir()
    (restored / "atm").symlink_to(archive / "empty")
    assert "in the way" in errors(decode_tree(packed, restored, overwrite=True))["atm"]
    assert not any((archive / "empty").iterdir())


def test_a_tree_is_encoded_on_a_cluster(trees):
    distributed = pytest.importorskip("distributed")
    archive, packed, _ = trees
    np.save(archive / "large.npy", wave())
    options = {"n_workers": 1, "processes": False, "protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster:
        run("encode", archive, "-o", packed, "--range-error", 1e-3, "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks
    assert verify_tree(packed, archive)


def test_inputs_of_equal_names_do_not_collide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [step(tmp_path / "a/x.nc"), step(tmp_path / "b/x.nc", 1, ("U",)), step(tmp_path / "b/x.cdf")]
    (bad := tmp_path / "a/bad.nc").touch()
    assert "did you mean U?" in run("encode", *paths, "-o", "out/", "--abs-error", "u=0.1", status=1)
    assert "FAILED" in run("encode", bad, *paths, "-o", "out/", "--abs-error", "U=0.1", status=1)
    assert paths_in(tmp_path / "out") == ["a", "a/x.tcz", "b", "b/x.cdf.tcz", "b/x.nc.tcz"]
    bad.unlink()
    assert "did you mean U?" in run("encode", "a", "b", "-o", "both", "--abs-error", "u=0.1", status=1)
    run("encode", "a", "b", "-o", "both", "--abs-error", "U=0.1")
    assert paths_in(tmp_path / "both") == ["a", "a/x.nc.tcz", "b", "b/x.cdf.tcz", "b/x.nc.tcz"]


def test_tune_writes_a_policy_whose_rules_can_be_switched_on(trees):
    archive, packed, _ = trees
    assert "ocean/sea_*.nc" in run("tune", "archive", "-o", "policy.toml", "--ladder", "1e-2,1e-3")
    text = (archive.parent / "policy.toml").read_text()
    assert tomllib.loads(text) == {"range_error": 1e-3}
    assert text == run("tune", "archive", "--ladder", "1e-2,1e-3")
    rules = text[text.index("# [[rule]]") :].replace("\n# ", "\n").replace("## concat", "concat")[2:]
    result = encode_tree(archive, packed, policy=tomllib.loads(rules))
    assert (errors(result), result.notes) == ({}, [])
    assert all(each.bounds for each in summarize_tree(packed).files if each.kind == "archive")


def test_a_zarr_store_is_one_source(tmp_path):
    zarr = pytest.importorskip("zarr")
    zarr.open_group(tmp_path / "in/run.zarr", mode="w")["T"] = wave()
    result = encode_tree(tmp_path / "in", tmp_path / "out", lossless=True, remove=True)
    assert (errors(result), paths_in(tmp_path / "in"), paths_in(tmp_path / "out")) == ({}, [], ["run.zarr.tcz"])
    assert not errors(decode_tree(tmp_path / "out", tmp_path / "back"))
    assert np.array_equal(zarr.open_group(tmp_path / "back/run.zarr")["T"][:], wave())
