"""Recursive ray tracer: squared error of a rendered scene against a target image."""

import math
from dataclasses import dataclass

import numpy as np

BOUNCES = 3


@dataclass(frozen=True)
class Sphere:
    center: np.ndarray
    radius: float
    color: np.ndarray
    mirror: float


@dataclass(frozen=True)
class Scene:
    spheres: list[Sphere]
    light: np.ndarray
    sky: np.ndarray


def unit(v: np.ndarray) -> np.ndarray:
    return v / np.linalg.norm(v)


def intersect(sphere: Sphere, origin: np.ndarray, direction: np.ndarray) -> float | None:
    offset = origin - sphere.center
    b = offset @ direction
    discriminant = b * b - offset @ offset + sphere.radius**2
    if discriminant <= 0:
        return None
    t = -b - math.sqrt(discriminant)
    return t if t > 1e-6 else None


def trace(scene: Scene, origin: np.ndarray, direction: np.ndarray, bounces: int) -> np.ndarray:
    nearest, distance = None, math.inf
    for sphere in scene.spheres:
        t = intersect(sphere, origin, direction)
        if t is not None and t < distance:
            nearest, distance = sphere, t
    if nearest is None:
        return scene.sky
    point = origin + distance * direction
    normal = (point - nearest.center) / nearest.radius
    color = nearest.color * (0.1 + max(0.0, normal @ unit(scene.light - point)))
    if bounces == 0:
        return color
    reflected = direction - 2 * (direction @ normal) * normal
    return color + nearest.mirror * trace(scene, point, reflected, bounces - 1)


def loss(scene: Scene, target: np.ndarray) -> float:
    height, width, _ = target.shape
    eye = np.zeros(3)
    total = 0.0
    for i in range(height):
        for j in range(width):
            direction = unit(np.array([(j + 0.5) / width - 0.5, 0.5 - (i + 0.5) / height, 1.0]))
            total += np.sum((trace(scene, eye, direction, BOUNCES) - target[i, j]) ** 2)
    return total / (height * width)


def inputs(seed: int, size: int, work: int = 1) -> tuple[Scene, np.ndarray]:
    rng = np.random.RandomState(seed)
    layout = [
        ([0.0, -101.0, 5.0], 100.0),
        ([-1.3, -0.2, 4.5], 0.7),
        ([0.2, 0.1, 5.5], 1.0),
        ([1.4, -0.3, 4.0], 0.6),
        ([-0.2, -0.6, 3.2], 0.3),
    ]
    spheres = [
        Sphere(
            center + 0.03 * rng.randn(3),
            radius,
            rng.uniform(0.1, 0.8, 3),
            rng.uniform(0.2, 0.6),
        )
        for center, radius in layout
    ]
    scene = Scene(spheres, light=np.array([4.0, 6.0, -1.0]), sky=np.array([0.4, 0.6, 0.9]))
    side = round((3 * size + 2) * math.sqrt(work))
    return scene, rng.rand(side - size % 2, side, 3)
