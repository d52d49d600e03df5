"""One compressor on one field at one error: its size and its speed."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import tcompress
from bench import peers

EFFORTS = ("fast", "default", "best")
# SZ3 and SPERR overshoot a bound by a rounding of float32, which is not held against them.
PEER_SLACK = 1.001


class BrokenBound(Exception):
    """tcompress returned something other than it promised."""


@dataclass(frozen=True)
class Case:
    """A field and the error that it may have: `level` times its range, as the max or the RMS."""

    group: str
    field: str
    contest: str
    level: float


@dataclass(frozen=True)
class Result:
    values: int
    raw_size: int
    size: int
    encode_seconds: float | None = None
    decode_seconds: float | None = None


Results = dict[Case, dict[str, Result]]


def value_range(field: np.ndarray) -> float:
    present = field[np.isfinite(field)]
    return float(present.max()) - float(present.min()) if present.size else 0.0


def use_one_core() -> None:
    """Hold this process and its children to one core, where the system can, and BLAS to one thread."""
    threadpool_limits(1)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def least_seconds(action: Callable[[], object], budget: float = 0.5) -> float:
    """The quickest of two to seven runs, stopping once `budget` seconds are spent."""
    runs: list[float] = []
    while len(runs) < 2 or (len(runs) < 7 and sum(runs) < budget):
        start = time.perf_counter()
        action()
        runs.append(time.perf_counter() - start)
    return min(runs)


def measure(field: np.ndarray, case: Case, who: str, timed: bool) -> Result | None:
    """Run an effort of ours, or a peer. None means that the peer cannot meet the error."""
    target = case.level * value_range(field)
    if who in EFFORTS:
        compress, array = partial(_ours, contest=case.contest, effort=who), field
        size = _checked_size(compress, field, case.contest, target)
    else:
        ways, fillings = peers.settings(who, case.contest, field.ndim), list(peers.without_holes(field))
        sized = _size_at_max if case.contest == "max" else _size_at_rms
        sizes = [n + mask for a, mask in fillings for way in ways if (n := sized(way, a, field, target))]
        if not sizes:
            return None
        compress, array, size = ways[0], fillings[0][0], min(sizes)
    if not timed or case.contest != "max":
        return Result(field.size, field.nbytes, size)
    seconds = least_seconds(lambda: compress(array, target)), least_seconds(compress(array, target)[1])
    return Result(field.size, field.nbytes, size, *seconds)


def _ours(field: np.ndarray, target: float, contest: str, effort: str) -> tuple[int, Callable]:
    bound = {"abs_error" if contest == "max" else "rms_error": target}
    blob = tcompress.encode(field, effort=effort, workers=1, **bound)
    return len(blob), lambda: tcompress.decode(blob, workers=1)


def _error(contest: str, field: np.ndarray, decoded: np.ndarray) -> float:
    present = np.isfinite(field)
    difference = np.subtract(decoded[present], field[present], dtype="f8")
    return float(np.abs(difference).max() if contest == "max" else np.sqrt(np.mean(difference**2)))


def _checked_size(compress: peers.Compressor, field: np.ndarray, contest: str, target: float) -> int:
    size, decode = compress(field, target)
    decoded, holes = decode(), ~np.isfinite(field)
    if not np.array_equal(decoded[holes], field[holes], equal_nan=True):
        raise BrokenBound("the missing cells changed")
    if not (error := _error(contest, field, decoded)) <= target:
        raise BrokenBound(f"the {contest} error {error:g} is over {target:g}")
    return size


def _size_at_max(peer: peers.Compressor, array: np.ndarray, field: np.ndarray, target: float) -> int | None:
    size, decode = peer(array, target)
    return size if _error("max", field, decode()) <= target * PEER_SLACK else None


def _size_at_rms(peer: peers.Compressor, array: np.ndarray, field: np.ndarray, target: float) -> int | None:
    """No peer hits an RMS error exactly: steer it close, and interpolate the rest in log-log."""
    tolerance, runs = target, []
    while len(runs) < 2 or (len(runs) < 6 and abs(runs[-1][0]) > 0.02):
        size, decode = peer(array, tolerance)
        miss = np.log(max(_error("rms", field, decode()), 1e-300) / target)
        runs.append((miss, np.log(size)))
        tolerance *= np.exp(-np.clip(miss, -2, 2) if abs(miss) > 0.02 else 0.05)
    (miss, size), (other_miss, other_size) = sorted(runs, key=lambda run: abs(run[0]))[:2]
    slope = np.clip((other_size - size) / (other_miss - miss), -1.5, 0) if other_miss != miss else 0
    return round(float(np.exp(size - slope * miss))) if abs(miss) < 0.7 else None
