"""How far a filter's gain and group delay are from a low-pass specification."""

import numpy as np

WRT = (0, 1)


def response(b, a, w):
    z = np.exp(-1j * w)
    return np.polyval(b[::-1], z) / np.polyval(a[::-1], z)


def main(b, radii):
    poles = radii * np.exp(1j * np.array([0.3, 0.8]))
    a = np.real(np.poly(np.r_[poles, poles.conj()]))
    w = np.linspace(0.01, np.pi, 24, endpoint=False)
    h = response(b, a, w)
    gain = 20 * np.log10(np.maximum(np.abs(h), 1e-6))
    delay = -np.gradient(np.unwrap(np.angle(h)), w)
    wanted = np.select([w < 1.0, w > 1.6], [0.0, -30.0], default=np.nan)
    return np.nanmean((gain - wanted) ** 2) + np.std(delay[w < 1.0])


def inputs():
    return [(np.array([0.1, 0.25, 0.3, 0.12]), np.array([0.6, 0.8]))]
