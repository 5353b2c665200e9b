"""Filters and spectra of time series."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from kernels import Kernel, on_jax


def biquads(signal: Any, sections: Any) -> Any:
    """A cascade of second-order recursive filters, in transposed direct form II."""
    y = signal.copy()
    for s in range(len(sections)):
        b0, b1, b2, a1, a2 = sections[s]
        z1 = z2 = 0.0
        for t in range(len(y)):
            x = y[t]
            y[t] = b0 * x + z1
            z1 = b1 * x - a1 * y[t] + z2
            z2 = b2 * x - a2 * y[t]
    return y


def biquads_in_jax(signal: Any, sections: Any) -> Any:
    def section(signal: Any, coefficients: Any) -> Any:
        b0, b1, b2, a1, a2 = coefficients

        def sample(z: Any, x: Any) -> Any:
            y = b0 * x + z[0]
            return (b1 * x - a1 * y + z[1], b2 * x - a2 * y), y

        return lax.scan(sample, (0.0, 0.0), signal)[1], None

    return lax.scan(section, signal, sections)[0]


def signal_and_sections(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
    return rng.standard_normal(n), rng.normal([0.2, 0.4, 0.2, -0.5, 0.3], 0.02, (4, 5))


def spectrogram(signal: Any, window: Any) -> Any:
    """The logarithm of the power in frames that overlap by half."""
    starts = np.arange(0, len(signal) - len(window) + 1, len(window) // 2)
    frames = signal[starts[:, None] + np.arange(len(window))]
    spectrum = np.fft.rfft(frames * window, axis=1)
    return np.log1p(spectrum.real**2 + spectrum.imag**2)


def spectrogram_in_loops(signal: Any, window: Any) -> Any:
    """Numba has no FFT, so this is one of radix two on pairs of real samples."""
    half = len(window) // 2
    turns = np.exp(-1j * np.pi * np.arange(half + 1) / half)
    order = np.zeros(half, np.int64)
    for k in range(1, half):
        order[k] = order[k // 2] // 2 + k % 2 * (half // 2)
    power, z = np.empty((len(signal) // half - 1, half + 1)), np.empty(half + 1, np.complex128)
    for f in range(len(power)):
        frame = signal[f * half :]
        for k in range(half):
            z[order[k]] = complex(
                frame[2 * k] * window[2 * k], frame[2 * k + 1] * window[2 * k + 1]
            )
        span = 1
        while span < half:
            for k in range(span):
                turn = turns[k * (half // span)]
                for i in range(k, half, 2 * span):
                    odd = turn * z[i + span]
                    z[i], z[i + span] = z[i] + odd, z[i] - odd
            span *= 2
        z[half] = z[0]
        for k in range(half + 1):
            mirror = z[half - k].conjugate()
            line = 0.5 * (z[k] + mirror - 1j * turns[k] * (z[k] - mirror))
            power[f, k] = np.log1p(line.real**2 + line.imag**2)
    return power


def signal_and_window(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
    return rng.standard_normal(n), np.hanning(256)


def periodogram(values: Any, times: Any, frequencies: Any) -> Any:
    """Lomb and Scargle's, for uneven samples: the power of the best sinusoid at each frequency."""
    power = np.empty(len(frequencies))
    for k in range(len(frequencies)):
        yc = ys = cc = cs = 0.0
        for t in range(len(times)):
            c, s = np.cos(frequencies[k] * times[t]), np.sin(frequencies[k] * times[t])
            yc += values[t] * c
            ys += values[t] * s
            cc += c * c
            cs += c * s
        ss = len(times) - cc
        power[k] = 0.5 * (ss * yc**2 - 2 * cs * yc * ys + cc * ys**2) / (cc * ss - cs**2)
    return power


def periodogram_on_arrays(values: Any, times: Any, frequencies: Any) -> Any:
    phase = np.outer(frequencies, times)
    c, s = np.cos(phase), np.sin(phase)
    yc, ys, cc, cs = c @ values, s @ values, np.vecdot(c, c), np.vecdot(c, s)
    ss = len(times) - cc
    return 0.5 * (ss * yc**2 - 2 * cs * yc * ys + cc * ys**2) / (cc * ss - cs**2)


def light_curve(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    times = np.sort(rng.uniform(0, 100, 4 * n))
    return rng.normal(np.sin(2 * times)), times, np.linspace(0.1, 5, n)


def echo_canceller(far: Any, heard: Any, taps: int) -> Any:
    """What an adaptive filter leaves of the echo, by normalised least mean squares."""
    weights, error = np.zeros(taps), np.empty(len(heard))
    for t in range(len(heard)):
        guess, power = 0.0, 1e-3
        for k in range(taps):
            guess += weights[k] * far[t + k]
            power += far[t + k] ** 2
        error[t] = heard[t] - guess
        gain = 0.5 * error[t] / power
        for k in range(taps):
            weights[k] += gain * far[t + k]
    return error


def echo_canceller_in_jax(far: Any, heard: Any, taps: int) -> Any:
    def step(weights: Any, sample: Any) -> Any:
        recent, value = sample
        error = value - weights @ recent
        return weights + 0.5 * error / (1e-3 + recent @ recent) * recent, error

    windows = jnp.stack([far[k : k + len(heard)] for k in range(taps)], axis=1)
    return lax.scan(step, jnp.zeros(taps), (windows, heard))[1]


def echo(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    far = rng.standard_normal(n + 15)
    return far, rng.normal(np.convolve(far, rng.standard_normal(16), "valid"), 0.1), 16


KERNELS = [
    Kernel(biquads, None, biquads, biquads_in_jax, signal_and_sections, (10_000, 2_000_000)),
    Kernel(
        spectrogram,
        spectrogram,
        spectrogram_in_loops,
        on_jax(spectrogram),
        signal_and_window,
        (16_000, 2_000_000),
    ),
    Kernel(
        periodogram,
        periodogram_on_arrays,
        periodogram,
        on_jax(periodogram_on_arrays),
        light_curve,
        (64, 1000),
    ),
    Kernel(echo_canceller, None, echo_canceller, echo_canceller_in_jax, echo, (5000, 500_000)),
]
