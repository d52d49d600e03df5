"""The demo's data: a decaying three-dimensional flow, by a pseudo-spectral method."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import fft

from tcompress.base.arrays import Array
from tcompress.sources.formats.netcdf.library import create_netcdf

SIDE, FRAMES, STEPS_PER_FRAME = 48, 32, 2
TIME_STEP, VISCOSITY = 0.025, 0.02
SPACE = (1, 2, 3)


def cross(a: Array, b: Array) -> Array:
    return np.stack([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


def frames() -> Iterator[tuple[Array, Array]]:
    """Yield the velocity u and the vorticity ω of du/dt = P(u × ω) + ν∇²u, where P removes divergence."""
    lines = fft.fftfreq(SIDE, 1 / SIDE), fft.fftfreq(SIDE, 1 / SIDE), fft.rfftfreq(SIDE, 1 / SIDE)
    k = np.array(np.meshgrid(*lines, indexing="ij"), "f4")
    k2 = np.square(k).sum(axis=0)
    unaliased, decay = (np.abs(k) < SIDE / 3).all(axis=0), np.exp(-VISCOSITY * TIME_STEP * k2)

    def project(field: Array) -> Array:
        spectrum = fft.rfftn(field, axes=SPACE) * unaliased
        return spectrum - k * ((k * spectrum).sum(axis=0) / np.maximum(k2, 1))

    def in_space(spectrum: Array) -> tuple[Array, Array]:
        return fft.irfftn(spectrum, axes=SPACE), fft.irfftn(1j * cross(k, spectrum), axes=SPACE)

    state = project(np.random.default_rng(0).standard_normal((3, SIDE, SIDE, SIDE), "f4")) * k2 * np.exp(-k2 / 3)
    state *= 0.6 / in_space(state)[0].std()
    for step in range(FRAMES * STEPS_PER_FRAME):
        velocity, vorticity = in_space(state)
        if step % STEPS_PER_FRAME == 0:
            yield velocity, vorticity
        # Heun's method, with the viscous decay integrated exactly.
        force = project(cross(velocity, vorticity))
        guess = decay * (state + TIME_STEP * force)
        state = decay * (state + TIME_STEP / 2 * force) + TIME_STEP / 2 * project(cross(*in_space(guess)))


def write_flow(path: Path) -> None:
    with create_netcdf(path) as file:
        file.title = "Decaying flow in a periodic box"
        for name in ("time", "z", "y", "x"):
            file.createDimension(name, None if name == "time" else SIDE)
            axis = file.createVariable(name, "f8", name)
            axis.units = "s" if name == "time" else "m"
            axis[:] = (
                np.arange(FRAMES) * STEPS_PER_FRAME * TIME_STEP
                if name == "time"
                else np.arange(SIDE) * 2 * np.pi / SIDE
            )
        u, enstrophy = (file.createVariable(name, "f4", tuple(file.dimensions)) for name in ("u", "enstrophy"))
        u.units, enstrophy.units = "m s-1", "s-2"
        for frame, (velocity, vorticity) in enumerate(frames()):
            u[frame], enstrophy[frame] = velocity[2], np.square(vorticity).sum(axis=0) / 2
