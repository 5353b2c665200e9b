"""The spectral centroid and flatness of a recording, from Welch's periodogram."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

WRT = (0,)


def main(signal, rate, width=16):
    window = np.hanning(width)
    frames = sliding_window_view(signal, width)[:: width // 2]
    frames = (frames - frames.mean(axis=-1, keepdims=True)) * window
    psd = np.mean(np.abs(np.fft.rfft(frames, axis=-1)) ** 2, axis=0) / (rate * (window**2).sum())
    psd[1:-1] *= 2
    freqs = np.fft.rfftfreq(width, 1 / rate)
    centroid = np.average(freqs, weights=psd)
    flatness = np.exp(np.mean(np.log(psd + 1e-12))) / np.mean(psd)
    rolloff = freqs[np.searchsorted(np.cumsum(psd), 0.85 * psd.sum())]
    return centroid + flatness + rolloff


def inputs():
    t = np.arange(60) / 100
    return [(np.sin(2 * np.pi * 20 * t) + np.random.default_rng(1).normal(0, 0.3, 60), 100.0)]
