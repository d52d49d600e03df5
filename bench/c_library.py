"""The C library beside the Python stream: python -m bench.c_library SERIES.npy [--effort fast]

Both append the steps of one series, each in a new process, and must store the same values. They take turns,
and the best time of each counts.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tcompress
from bench.measure import value_range

PYTHON = """
import json, sys, time, numpy, tcompress
series, keywords = numpy.load(sys.argv[1]), json.loads(sys.argv[2])
for turn in range(2):
    began, appending = time.perf_counter(), 0
    with tcompress.create("python.tcz", overwrite=True) as file:
        stream = file.stream("u", series.shape[1:], series.dtype, **keywords)
        for step in series:
            before = time.perf_counter()
            stream.append(step)
            appending += time.perf_counter() - before
    print(time.perf_counter() - began, appending, flush=True)
    if len(sys.argv) > 3:
        break
"""


def timed(command: list[object], folder: Path) -> tuple[float, list[list[float]]]:
    began = time.perf_counter()
    output = subprocess.check_output(list(map(str, command)), cwd=folder, text=True)
    return time.perf_counter() - began, [list(map(float, line.split())) for line in output.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("series", type=Path, help="float32 or float64, with the steps along axis 0")
    parser.add_argument("--effort", default="default")
    parser.add_argument("--range-error", type=float, default=1e-3)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    series = np.load(arguments.series)
    keywords = {"abs_error": arguments.range_error * value_range(series), "effort": arguments.effort}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        series.tofile(folder / "series.raw")
        config = [sys.executable, "-m", "tcompress", "config", "--cflags", "--libs", "--folder", folder]
        flags = subprocess.check_output(config, text=True).split()
        subprocess.run(["cc", "-O2", Path(__file__).with_suffix(".c"), *flags], cwd=folder, check=True)
        options = ", ".join(f"{key}={value!r}" for key, value in keywords.items())
        python = [sys.executable, "-c", PYTHON, arguments.series.resolve(), json.dumps(keywords)]
        c = ["./a.out", options, series.itemsize, *series.shape]
        commands = {"Python": ([*python, "once"], python), "C": ([c[0], 1, *c[1:]], [c[0], 2, *c[1:]])}
        seconds: dict[str, list[list[float]]] = {language: [] for language in commands}
        for _ in range(arguments.rounds):
            for language, (once, twice) in commands.items():
                seconds[language].append([timed(once, folder)[0], *timed(twice, folder)[1][1]])
        with tcompress.open(folder / "c.tcz") as ours, tcompress.open(folder / "python.tcz") as theirs:
            print("same values:", np.array_equal(ours["u"], theirs["u"], equal_nan=True))
    best = {language: np.min(rows, axis=0) for language, rows in seconds.items()}
    for i, what in enumerate(("the whole program", "a second file", "its appends alone")):
        in_c, in_python = best["C"][i], best["Python"][i]
        print(f"{what:18} C {in_c:.3f} s, Python {in_python:.3f} s: {in_python / in_c:.2f} of Python's speed")


if __name__ == "__main__":
    main()
