"""The bytes API, meshes and fits."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.interpolate
import tensorly.decomposition
import zstandard

import datasets
import tcompress
from bench import peers
from bench.interfaces.job import Action, Job, Jobs, bound_of
from tcompress import tensors
from tcompress.codec.models.mesh import geometry


def _both_ways(name: str, values: np.ndarray, bare: bool = False, **settings: object) -> Jobs:
    """Peers get floats with the holes filled, at about the same error, and are not charged for that."""
    floats = np.ascontiguousarray(np.ma.filled(values.real, np.nan) if np.ma.is_masked(values) else values.real)
    floats = next(peers.without_holes(floats.astype(np.result_type(floats, "f4"))))[0]
    floats = np.concatenate([floats, floats]) if values.dtype.kind == "c" else floats
    error = bound_of(floats)
    settings = settings or {"abs_error": error}
    encoders = {"SZ3": partial(peers.sz3, floats, error), "ZFP": partial(peers.zfp, floats, error)}
    decoders = {peer: encode()[1] for peer, encode in encoders.items()}
    if settings.get("lossless"):
        encoders = {"zstd": partial(zstandard.compress, values.data)}
        decoders = {"zstd": partial(zstandard.decompress, encoders["zstd"]())}
    encode = partial(tcompress.encode, values, **settings)
    yield Job(f"encode {name}", encode, encoders, "encode" * bare)
    points = {key: settings[key] for key in settings.keys() & {"coords"}}
    yield Job(f"decode {name}", partial(tcompress.decode, encode(), **points), decoders, "decode" * bare)


def shapes(large: np.ndarray) -> Jobs:
    yield from _both_ways("the large field", large, bare=True)
    for name in datasets.SIMULATIONS:
        values = datasets.simulated(name)
        yield from _both_ways(f"{name} ({values.ndim}-D)", values)
    yield from _both_ways("6-D", datasets.simulated("plume_sweep")[:, :8].reshape(7, 2, 4, 24, 48, 72))
    cube = datasets.simulated("cosmic_web")
    yield from _both_ways("32³ values", cube[:32, :32, :32].copy())
    yield from _both_ways("10 × 10 values", cube[0, :10, :10].copy())


def bounds(large: np.ndarray) -> Jobs:
    values = datasets.simulated("plume_sweep")
    for settings in (
        {"range_error": 1e-3},
        {"range_error": 1e-3, "range_per": 2},
        {"pointwise_rel_error": 1e-2},
        {"rms_error": bound_of(values) / 3},
        {"psnr": 70},
        {"l2_error": 3e-3},
        {"lossless": True},
    ):
        yield from _both_ways(" and ".join(settings), values, **settings)


def dtypes(large: np.ndarray) -> Jobs:
    values = datasets.simulated("two_stream") * 1000
    for dtype in ("f2", "f4", ">f4", "f8", "i2", "i8"):
        yield from _both_ways(str(np.dtype(dtype)), (values * (100 if "i" in dtype else 1)).astype(dtype))
    yield from _both_ways("complex64", (values + 1j * values[::-1]).astype("c8"))
    yield from _both_ways("Fortran order", np.asfortranarray(values))
    yield from _both_ways("a masked array", np.ma.masked_invalid(datasets.simulated("tsunami")))


def _on_a_new_mesh(action: Action) -> object:
    geometry.kept.clear()
    return action()


def models(large: np.ndarray) -> Jobs:
    rng = np.random.default_rng(0)
    frames = datasets.simulated("two_stream")[40:60].transpose(1, 2, 0)
    points = rng.uniform(0, np.subtract(frames.shape[:2], 1), (100_000, 2))
    values = scipy.interpolate.interpn([np.arange(n) for n in frames.shape[:2]], frames, points).T.copy()
    for job in _both_ways("20 steps on 100,000 nodes", values, abs_error=bound_of(values), coords=points):
        yield replace(job, name=f"{job.name}, first field", ours=partial(_on_a_new_mesh, job.ours))
        yield replace(job, name=f"{job.name}, each further field")
    inputs = rng.uniform(-1, 1, (2000, 5))
    samples = inputs, 1 / (4 + inputs @ [0.9, 0.7, 0.5, 0.3, 0.1])
    radial = {"SciPy's RBFInterpolator": partial(scipy.interpolate.RBFInterpolator, *samples)}
    yield Job("fit 2,000 samples", partial(tensors.fit, *samples, l2_error=1e-4), radial)
    sweep = datasets.simulated("plume_sweep").astype(float)
    ranks = [1, *tensors.tt_svd(sweep, 1e-3).ranks, 1]
    train = {"TensorLy": partial(tensorly.decomposition.tensor_train, sweep, ranks)}
    yield Job("tt_svd", partial(tensors.tt_svd, sweep, 1e-3), train)
