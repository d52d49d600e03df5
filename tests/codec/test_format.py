"""The frozen files decode to the same bits for ever, on any machine, and by the specification."""

import hashlib
import json
import os
import subprocess
import sys
from fractions import Fraction
from functools import partial
from pathlib import Path

import chunk_fuzzer
import frozen
import frozen_chunks
import numpy as np
import pytest
from frozen_files import ATTRIBUTES, BOUNDS
from promises import same_bits
from reference import notation
from reference.chunk import decode

import tcompress
from tcompress.codec.chunk import Chunk

MANIFEST = frozen.manifest()
SLOW_FOR_THE_REFERENCE = ("network", "tucker-large", "predictor-long")


def test_every_frozen_file_has_its_hashes():
    files = {path.relative_to(frozen.FOLDER).as_posix() for path in frozen.FOLDER.rglob("*.*")}
    assert {name for name in files if not name.endswith((".npy", ".json"))} == set(MANIFEST)


@pytest.mark.parametrize(
    ("version", "digest"), [(1, "6479c484faedc4c1812637533b8ac5be"), (2, "fee6e58c2a3afe19c24db566ade4c63b")]
)
def test_no_frozen_file_or_hash_has_changed(version, digest):
    paths = [frozen.manifest_path(version), *(frozen.FOLDER / name for name in frozen.manifest(version))]
    assert hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:32] == digest


@pytest.mark.parametrize("name", MANIFEST)
def test_a_frozen_file_decodes_to_the_same_bits(name):
    assert frozen.fingerprints(frozen.read(name)) == MANIFEST[name]


def test_frozen_metadata_is_read_as_it_was_written():
    with tcompress.open(frozen.FOLDER / "models.tcz") as file:
        assert repr(dict(file.attrs)) == repr(ATTRIBUTES)
        assert file.groups["group"] == {"depth": 1}
        assert file["group/chunked"].dims == ("time", "y", "x")
        assert file["group/chunked"].attrs == {"_FillValue": -999}
    with tcompress.open(frozen.FOLDER / "bounds.tcz") as file:
        for name, bound in BOUNDS.items():
            assert file[name].bounds == tcompress.Bounds(**bound)


@pytest.mark.parametrize(("kernel", "threads"), [("Nehalem", "1"), ("Sandybridge", "2")])
def test_the_bits_depend_on_neither_blas_nor_numpy_simd(kernel, threads):
    settings = {
        "OPENBLAS_CORETYPE": kernel,
        "OPENBLAS_NUM_THREADS": threads,
        "NPY_DISABLE_CPU_FEATURES": " ".join(np._core._multiarray_umath.__cpu_dispatch__),
    }
    assert json.loads(subprocess.check_output([sys.executable, frozen.__file__], env=os.environ | settings)) == MANIFEST


@pytest.mark.skipif(not np._core._multiarray_umath.__cpu_features__.get("AVX2"), reason="needs AVX2")
def test_kernels_compiled_for_avx2_give_the_same_bits(tmp_path):
    settings = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "NUMBA_CACHE_DIR": str(tmp_path)}
    run = partial(subprocess.check_output, env=os.environ | settings, cwd=Path(frozen.__file__).parent)
    assert json.loads(run([sys.executable, frozen.__file__])) == MANIFEST
    code = """
import sys, frozen_chunks, tcompress
sys.stdout.buffer.write(tcompress.encode(frozen_chunks.rough(70, 90), abs_error=1e-4, effort="fast"))
"""
    decoded = tcompress.decode(run([sys.executable, "-c", code]))
    assert np.abs(decoded - frozen_chunks.rough(70, 90)).max() <= 1e-4


@pytest.mark.parametrize("name", frozen.names(".chunk"))
def test_the_reference_decodes_a_frozen_chunk(name):
    assert frozen.fingerprint(decode(*frozen.chunk(name))) == MANIFEST[name]["values"]


@pytest.mark.parametrize(
    "recipe",
    [each for each in frozen_chunks.recipes() if not each.name.startswith(SLOW_FOR_THE_REFERENCE)],
    ids=lambda each: each.name,
)
def test_the_reference_decodes_what_the_encoder_writes_today(recipe):
    chunk = recipe.encode()
    assert same_bits(decode(*chunk), Chunk(*chunk).read())


def test_the_reference_rounds_a_fused_product_once():
    a, b, c = np.random.default_rng(0).standard_normal((3, 2000))
    c[:1000] = -(a * b)[:1000]
    exact = [float(Fraction(x) * Fraction(y) + Fraction(z)) for x, y, z in zip(a, b, c)]
    assert notation.fma64(a, b, c).tolist() == exact
    # The sum is just below a tie, which a first rounding to float64 would turn into a tie.
    assert notation.fma32(1 + 2**-23, 2**-24 - 2**-47, 1 + 2**-23) == np.float32(1 + 2**-23)


def test_a_predictor_that_sweeps_by_rows_is_refused():
    case = frozen.chunk("chunks/even-snapped.chunk")
    data, sweep = bytearray(case.data), 40
    assert data[sweep - 1 : sweep + 1] == bytes([3, 4 + 1])
    data[sweep] = 1
    with pytest.raises(tcompress.CorruptError, match="sweep"):
        Chunk(*case._replace(data=bytes(data)))


def test_damaged_chunks_give_values_or_are_refused():
    outcomes = chunk_fuzzer.fuzz(seed=0, rounds=15)
    assert outcomes["read"] and outcomes["refused"]
