"""Recover the places, sizes and materials of spheres from one picture, through a ray tracer.

Each ray recurses into reflections. Outlines are soft, because a hard edge has no gradient.
"""

import math
from dataclasses import dataclass

import fitting
import numpy as np
from scipy import optimize

import letrec

BOUNCES, EDGE = 2, 0.15


@dataclass(frozen=True)
class Sphere:
    """It rests on the floor, which settles whether it is large and far or small and near."""

    x: float
    z: float
    radius: float
    mirror: float
    colour: np.ndarray


TRUTH = [
    Sphere(-1.7, 6.0, 0.9, 0.2, np.array([0.9, 0.2, 0.1])),
    Sphere(0.2, 7.0, 1.2, 0.6, np.array([0.2, 0.4, 0.9])),
    Sphere(1.6, 5.2, 0.7, 0.3, np.array([0.9, 0.8, 0.1])),
]
GUESS = [Sphere(x, 6.0, 0.8, 0.1, np.full(3, 0.5)) for x in (-1.4, 0.0, 1.4)]
PARTS = ("x", "z", "radius", "mirror", "red", "green", "blue")


def backdrop(origin: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The sky, or a dappled floor that fades into it."""
    sky = np.array([0.8, 0.87, 0.95]) - max(0.0, direction[1]) * np.array([0.5, 0.4, 0.1])
    if direction[1] > -0.01:
        return sky
    distance = -origin[1] / direction[1]
    point = origin + distance * direction
    floor = 0.3 + 0.15 * math.sin(2 * point[0]) * math.sin(2 * point[2])
    return sky + math.exp(-((distance / 14) ** 2)) * (floor - sky)


def trace(
    spheres: list[Sphere], origin: np.ndarray, direction: np.ndarray, beyond: float, bounces: int
) -> np.ndarray:
    """The colour along a ray, of what is further than `beyond`."""
    nearest, distance, miss, centre = None, math.inf, 0.0, origin
    for sphere in spheres:
        place = np.array([sphere.x, sphere.radius, sphere.z])
        along = (place - origin) @ direction
        aside = np.linalg.norm(origin + along * direction - place)
        if beyond < along < distance and aside < sphere.radius:
            nearest, distance, miss, centre = sphere, along, aside, place
    if nearest is None:
        return backdrop(origin, direction)

    point = origin + (distance - math.sqrt(nearest.radius**2 - miss**2)) * direction
    normal = (point - centre) / nearest.radius
    colour = nearest.colour * (0.25 + 0.75 * max(0.0, normal @ np.array([0.48, 0.64, -0.6])))
    if bounces:
        reflected = direction - 2 * (direction @ normal) * normal
        colour += nearest.mirror * (trace(spheres, point, reflected, 0.0, bounces - 1) - colour)
    if (inside := (nearest.radius - miss) / EDGE) < 1:
        behind = trace(spheres, origin, direction, distance + 1e-9, bounces)
        return behind + inside**2 * (3 - 2 * inside) * (colour - behind)
    return colour


@letrec.jit
def render(spheres: list[Sphere], width: int) -> np.ndarray:
    image = np.empty((width * 2 // 3, width, 3))
    for row in range(len(image)):
        for column in range(width):
            ray = np.array([(column + 0.5) / width - 0.5, 0.1 - (row + 0.5) / width, 1.0])
            eye = np.array([0.0, 2.2, 0.0])
            image[row, column] = trace(spheres, eye, ray / np.linalg.norm(ray), 0.0, BOUNCES)
    return image


def fit(photograph: np.ndarray) -> list[Sphere]:
    x, unravel = letrec.ravel(GUESS)

    def error(x: np.ndarray) -> float:
        return np.log(np.sum((render(unravel(x), photograph.shape[1]) - photograph) ** 2))

    # Materials come first, or else a sphere of the wrong colour would shrink or hide.
    free = np.array([(-3, 3), (4, 9), (0.3, 2), *[(0, 1)] * 4] * len(GUESS))
    is_material = np.tile(np.arange(len(PARTS)) >= PARTS.index("mirror"), len(GUESS))
    for bounds in (np.where(is_material[:, None], free, x[:, None]), free):
        x = optimize.minimize(letrec.value_and_grad(error), x, jac=True, bounds=bounds).x
    return unravel(x)


def main(argv: list[str] | None = None) -> None:
    args = fitting.parse(__doc__, argv, width=120)
    photograph = render(TRUTH, args.width)
    photograph += np.random.default_rng(args.seed).normal(0, 0.01, photograph.shape)

    found = fit(photograph)
    names = (f"sphere {number} {part}" for number in range(len(TRUTH)) for part in PARTS)
    fitting.tabulate(names, letrec.ravel(TRUTH)[0], letrec.ravel(found)[0])
    if args.plot:
        first, last = render(GUESS, args.width), render(found, args.width)
        images = {"photograph": photograph, "first guess": first, "found": last}
        with fitting.figure(args.plot, columns=3, size=(10, 2.6)) as panels:
            for axes, (title, image) in zip(panels, images.items(), strict=True):
                axes.imshow(image.clip(0, 1))
                axes.set(title=title, xticks=[], yticks=[])


if __name__ == "__main__":
    main()
