"""A wave packet meets a barrier: the split-operator method, and the share that tunnels."""

import numpy as np

WRT = (0, 1)


def main(height, k0, n):
    x, dx = np.linspace(-20, 20, n, endpoint=False, retstep=True)
    k = 2 * np.pi * np.fft.fftfreq(n, d=dx)
    potential = height / np.cosh(x / 0.7) ** 2
    psi = np.exp(-((x + 5) ** 2) / 4 + 1j * k0 * x)
    psi /= np.sqrt(np.sum(np.abs(psi) ** 2) * dx)
    dt = 0.25
    half_kick = np.exp(-0.5j * dt * potential)
    drift = np.exp(-0.5j * dt * k**2)
    for _ in range(8):
        psi = half_kick * np.fft.ifft(drift * np.fft.fft(half_kick * psi))
    density = (psi.conj() * psi).real
    return np.trapezoid(density[x > 0], dx=dx)


def inputs():
    return [(1.5, 2.0, 64), (0.5, 1.5, 50)]
