"""Aperture photometry with a sigma-clipped sky."""

import numpy as np


def clipped(values, nsigma=3, iterations=5):
    keep = np.ones(values.shape, dtype=bool)
    for _ in range(iterations):
        centre, spread = np.median(values[keep]), values[keep].std(ddof=1)
        new = abs(values - centre) < nsigma * spread
        if np.array_equal(new, keep):
            break
        keep = new
    return values[keep].mean()


def main(image, radius=2.5, zero_point=25):
    yy, xx = np.indices(image.shape)
    y0, x0 = np.unravel_index(image.argmax(), image.shape)
    box = tuple(slice(max(c - 2, 0), c + 3) for c in (y0, x0))
    cy, cx = (np.sum(grid[box] * image[box]) / image[box].sum() for grid in (yy, xx))
    r = np.hypot(yy - cy, xx - cx)
    sky = clipped(image[(r > radius + 1) & (r < radius + 4)])
    flux = ((image - sky) * np.clip(radius + 0.5 - r, 0, 1)).sum()
    return zero_point - 2.5 * np.log10(flux)


def inputs():
    y, x = np.mgrid[:15, :15]
    return [(100 * np.exp(-((x - 7.3) ** 2 + (y - 6.6) ** 2) / 4) + 10 + np.sin(x * 3.1 + y * y),)]


WRT = (0,)
