"""Nine small solvers, from one axis to five. Each takes a random generator and runs in seconds."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import fft, signal


def _wavenumbers(shape: tuple[int, ...], spacing: float = 1.0) -> list[np.ndarray]:
    """Angular wavenumbers that broadcast against `rfftn` of an array of this shape."""
    lines = [fft.fftfreq(n, spacing) for n in shape[:-1]] + [fft.rfftfreq(shape[-1], spacing)]
    return [2 * np.pi * k.astype("f4") for k in np.meshgrid(*lines, indexing="ij", sparse=True)]


def _random_surface(rng: Generator, shape: tuple[int, ...], slope: float) -> np.ndarray:
    """Periodic Gaussian noise of unit variance whose amplitudes fall as k^-slope."""
    k2 = sum(k * k for k in _wavenumbers(shape))
    k2.flat[0] = np.inf
    surface = fft.irfftn(fft.rfftn(rng.standard_normal(shape)) * k2 ** (-slope / 2), shape)
    return surface / surface.std()


def blood_cells(rng: Generator) -> np.ndarray:
    """The chaotic Mackey-Glass delay equation x' = 0.2 y / (1 + y^10) - 0.1 x, y = x(t - 30): (time,)."""
    dt, lag = 0.1, 300
    decay = np.exp(-0.1 * dt)
    blocks = [1 + 0.2 * _random_surface(rng, (lag,), 2)]
    for _ in range(3400):
        past = blocks[-1]
        births = 0.2 * past / (1 + past**10)
        blocks.append(signal.lfilter([(1 - decay) / 0.1], [1, -decay], births, zi=[decay * past[-1]])[0])
    return np.concatenate(blocks)[-1_000_003:]


def flame_front(rng: Generator) -> np.ndarray:
    """Kuramoto-Sivashinsky chaos, by second-order exponential time differencing: (time, x)."""
    n, dt = 900, 0.125
    k = _wavenumbers((n,), 0.35)[0].astype("f8")
    rate = dt * (k**2 - k**4)
    rate[np.abs(rate) < 1e-6] = 1e-6
    first, second = dt * np.expm1(rate) / rate, dt * (np.expm1(rate) - rate) / rate**2

    def advection(spectrum: np.ndarray) -> np.ndarray:
        return -0.5j * k * fft.rfft(fft.irfft(spectrum, n) ** 2)

    u, rows = fft.rfft(0.1 * rng.standard_normal(n)), []
    for _ in range(12_000):
        force = advection(u)
        guess = np.exp(rate) * u + first * force
        u = guess + second * (advection(guess) - force)
        rows.append(u)
    return fft.irfft(rows[2000::4], n).astype("f4")


def alloy(rng: Generator) -> np.ndarray:
    """A binary alloy unmixing under the Cahn-Hilliard equation, one snapshot: (y, x)."""
    shape, dt = (640, 960), 2.0
    k2 = sum(k * k for k in _wavenumbers(shape, 0.6))
    c = (0.15 + 0.1 * rng.standard_normal(shape)).astype("f4")
    spectrum = fft.rfftn(c)
    for _ in range(300):
        # Moving 2c to the implicit side keeps long steps stable.
        spectrum = (spectrum - dt * k2 * fft.rfftn(c * (c * c - 3))) / (1 + dt * k2 * (k2 + 2))
        c = fft.irfftn(spectrum, shape)
    return c[:601, :933]


def tsunami(rng: Generator) -> np.ndarray:
    """Linear shallow-water waves among islands, which are NaN: (time, y, x)."""
    shape = (170, 230)
    depth = np.clip(0.12 + 0.12 * _random_surface(rng, shape, 2), 0, 0.4).astype("f4")
    across, along = np.minimum(depth[1:], depth[:-1]), np.minimum(depth[:, 1:], depth[:, :-1])
    y, x = np.indices(shape)
    source = np.unravel_index(rng.choice(np.flatnonzero(depth > 0.2)), shape)
    height = np.exp(-(((y - source[0]) / 14) ** 2) - ((x - source[1]) / 7) ** 2).astype("f4")
    v, u = np.zeros((shape[0] + 1, shape[1]), "f4"), np.zeros((shape[0], shape[1] + 1), "f4")
    frames = []
    for step in range(1200):
        v[1:-1] = 0.999 * v[1:-1] - across * np.diff(height, axis=0)
        u[:, 1:-1] = 0.999 * u[:, 1:-1] - along * np.diff(height, axis=1)
        height = height - np.diff(v, axis=0) - np.diff(u, axis=1)
        if step % 10 == 9:
            frames.append(np.where(depth > 0, height, np.nan))
    return np.stack(frames)


def cosmic_web(rng: Generator) -> np.ndarray:
    """Log density of dark matter from a particle-mesh gravity code, one snapshot: (z, y, x)."""
    n, da = 96, 0.1
    shape = (n, n, n)
    k = _wavenumbers(shape)
    k2 = sum(line * line for line in k)
    k2.flat[0] = np.inf

    def pull(contrast: np.ndarray) -> np.ndarray:
        potential = fft.rfftn(contrast.astype("f4")) * np.exp(-0.3 * k2) / k2
        return np.stack([fft.irfftn(1j * line * potential, shape).ravel() for line in k])

    def deposit(points: np.ndarray) -> np.ndarray:
        """Cloud in cell: each particle shares its mass among eight corners."""
        corner = np.floor(points)
        shares = (1 - (points - corner), points - corner)
        cell = np.ravel_multi_index(corner.astype(int), shape, mode="wrap")
        density = np.zeros(shape)
        for z, y, x in np.ndindex(2, 2, 2):
            mass = np.bincount(cell, shares[z][0] * shares[y][1] * shares[x][2], n**3)
            density += np.roll(mass.reshape(shape), (z, y, x), (0, 1, 2))
        return density

    # Zel'dovich start at scale factor 0.1 in a flat universe of matter alone.
    shift = pull(2.5 * _random_surface(rng, shape, 0.9))
    points, momenta = np.indices(shape, "f4").reshape(3, -1) + 0.1 * shift, 0.05**1.5 * shift
    for a in np.linspace(0.1, 0.9, 9).tolist():
        nearest = np.ravel_multi_index(np.rint(points).astype(int), shape, mode="wrap")
        momenta += 1.5 * da * a**-0.5 * pull(deposit(points))[:, nearest]
        points += da * (a + da / 2) ** -1.5 * momenta
    return np.log10(deposit(points) + 0.05).astype("f4")


def two_stream(rng: Generator) -> np.ndarray:
    """Two electron beams rolling up under Vlasov-Poisson, by spectral splitting: (time, v, x)."""
    nv, nx, dt, length = 192, 160, 0.1, 20 * np.pi
    v = np.linspace(-9, 9, nv, endpoint=False)[:, None]
    kx, kv = _wavenumbers((nx,), length / nx)[0], _wavenumbers((nv,), 18 / nv)[0][:, None]
    beams = (np.exp(-0.5 * (v - 2.4) ** 2) + np.exp(-0.5 * (v + 2.4) ** 2)) / np.sqrt(8 * np.pi)
    f, frames = beams * (1 + 0.02 * _random_surface(rng, (nx,), 2.5)), []
    drift, collisions = np.exp(-1j * dt * kx * v), np.exp(-3e-4 * dt * kv**2)
    for step in range(450):
        f = fft.irfft(fft.rfft(f) * drift, nx)
        charge = fft.rfft(f.sum(0) * 18 / nv)
        force = fft.irfft(np.r_[0, charge[1:] / (1j * kx[1:])], nx)
        f = fft.irfft(fft.rfft(f, axis=0) * collisions * np.exp(-1j * dt * kv * force), nv, axis=0)
        if step % 5 == 4:
            frames.append(f)
    return np.stack(frames)


def crystal(rng: Generator) -> np.ndarray:
    """Atoms of a hot anharmonic lattice under Verlet steps, in no spatial order: (time, atom, xyz)."""
    n, dt = 11, 0.1
    shift, velocity = np.zeros((n, n, n, 3)), 0.15 * rng.standard_normal((n, n, n, 3))
    velocity -= velocity.mean((0, 1, 2))
    sites, frames = np.moveaxis(np.indices((n, n, n)), 0, -1), []
    for step in range(2100):
        for axis in range(3):
            stretch = np.roll(shift, -1, axis) - shift
            tension = stretch * (1 + 4 * (stretch * stretch).sum(-1, keepdims=True))
            velocity += dt * (tension - np.roll(tension, 1, axis))
        shift += dt * velocity
        if step % 3 == 0:
            frames.append((sites + shift).reshape(-1, 3).astype("f4"))
    return np.stack(frames)[:, rng.permutation(n**3)]


def wave_packet(rng: Generator) -> np.ndarray:
    """|psi|² of a quantum packet scattering in a disordered trap, by split steps: (time, z, y, x)."""
    shape, dt = (40, 50, 60), 0.25
    z, y, x = np.meshgrid(*(np.arange(n) - n / 2 for n in shape), indexing="ij", sparse=True)
    potential = 1.2e-3 * (1.6 * z**2 + y**2 + 0.7 * x**2) + 0.08 * _random_surface(rng, shape, 2.2)
    k2 = sum(k * k for k in np.meshgrid(*(2 * np.pi * fft.fftfreq(n) for n in shape), indexing="ij"))
    kick, flight = np.exp(-1j * dt * potential).astype("c8"), np.exp(-0.5j * dt * k2).astype("c8")
    psi, frames = np.exp(-(z**2 + y**2 + (x + 12) ** 2) / 60 + 0.4j * y).astype("c8"), []
    for step in range(600):
        psi = fft.ifftn(fft.fftn(psi * kick) * flight)
        if step >= 160 and step % 10 == 0:
            frames.append(np.abs(psi) ** 2)
    return np.stack(frames)


def plume_sweep(rng: Generator) -> np.ndarray:
    """Smoke carried through eddies, upwind, over a sweep: (diffusivity, wind, time, y, x)."""
    shape = (48, 72)
    diffusivity = np.geomspace(0.005, 0.08, 7, dtype="f4")[:, None, None, None]
    wind = np.linspace(0.02, 0.2, 9, dtype="f4")[:, None, None]
    stream = _random_surface(rng, shape, 2.5).astype("f4")
    v, u = stream - np.roll(stream, -1, 1), np.roll(stream, -1, 0) - stream
    gust = 0.2 / max(np.abs(u).max(), np.abs(v).max())
    y, x = np.indices(shape)
    chimney = np.exp(-((y - 24) ** 2 + (x - 10) ** 2) / 8).astype("f4")
    smoke, frames = np.zeros((7, 9, *shape), "f4"), []
    for step in range(480):
        for axis, speed in ((-2, gust * v), (-1, gust * u + wind)):
            behind = np.roll(smoke, 1, axis)
            flux = (diffusivity + np.maximum(speed, 0)) * behind + (np.minimum(speed, 0) - diffusivity) * smoke
            smoke = smoke + flux - np.roll(flux, -1, axis)
        # The faint background keeps the tails clear of subnormal numbers, which are slow.
        smoke = 0.998 * smoke + chimney * (1 + float(np.sin(step / 15))) + 1e-12
        if step % 20 == 19:
            frames.append(smoke)
    return np.stack(frames, axis=2)


_ALL = (blood_cells, flame_front, alloy, tsunami, cosmic_web, two_stream, crystal, wave_packet, plume_sweep)
SIMULATIONS: dict[str, Callable[[Generator], np.ndarray]] = {solver.__name__: solver for solver in _ALL}
