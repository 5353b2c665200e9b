"""Hand tracking: how far measured points are from the skin of a posed model of a hand."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import letrec


@dataclass(frozen=True)
class Hand:
    parents: np.ndarray
    base_relatives: np.ndarray
    inverse_base_absolutes: np.ndarray
    base_positions: np.ndarray
    weights: np.ndarray
    triangles: np.ndarray
    is_mirrored: bool


def joint(x: float, z: float) -> np.ndarray:
    """The rotation about the x axis and then about the z axis."""
    cx, sx, cz, sz = math.cos(x), math.sin(x), math.cos(z), math.sin(z)
    return np.array(
        [[cz, -sz * cx, sz * sx, 0], [sz, cz * cx, -cz * sx, 0], [0, sx, cx, 0], [0, 0, 0, 1]]
    )


def rotation(r: np.ndarray) -> np.ndarray:
    """The rotation about `r` by its length."""
    angle = np.linalg.norm(r)
    if angle < 1e-4:
        return np.eye(3)
    x, y, z = r / angle
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * (cross @ cross)


def skin(theta: np.ndarray, hand: Hand) -> np.ndarray:
    """The position of each vertex."""
    bones = len(hand.parents)
    about_x, about_z = np.zeros(bones), np.zeros(bones)
    for finger in range(5):
        bone, angles = 2 + 4 * finger, theta[6 + 4 * finger :]
        about_x[bone], about_z[bone], about_x[bone + 1], about_x[bone + 2] = angles[:4]
    absolutes, moves = [], np.empty((bones, 3, 4))
    for bone, parent in enumerate(hand.parents):
        relative = hand.base_relatives[bone] @ joint(about_x[bone], about_z[bone])
        absolutes.append(relative if parent < 0 else absolutes[parent] @ relative)
        moves[bone] = absolutes[bone][:3] @ hand.inverse_base_absolutes[bone]
    blended = (moves.reshape(bones, 12).T @ hand.weights.T).reshape(3, 4, -1)
    vertices = (blended * hand.base_positions.T.copy()).sum(axis=1)
    if hand.is_mirrored:
        vertices[0] *= -1
    return (rotation(theta[:3]) @ vertices + theta[3:6, None]).T


def residuals(
    theta: np.ndarray, us: np.ndarray | None, hand: Hand, matches: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """A point's match is a vertex or, given its coordinates `us` there, a triangle."""
    vertices = skin(theta, hand)
    if us is None:
        return (points - vertices[matches]).ravel()
    errors = np.empty_like(points)
    for i, match in enumerate(matches):
        (a, b, c), (u, v) = hand.triangles[match], us[i]
        errors[i] = points[i] - (u * vertices[a] + v * vertices[b] + (1 - u - v) * vertices[c])
    return errors.ravel()


def jacobian(theta: np.ndarray, us: np.ndarray | None, *data: Any) -> np.ndarray:
    if us is None:
        return letrec.jacfwd(residuals)(theta, us, *data)
    # A point depends on no coordinates but its own, so one shift of them all serves every point.
    return letrec.jacfwd(lambda z: residuals(z[2:], us + z[:2], *data))(np.r_[0.0, 0.0, theta])


FUNCTIONS = {"objective": letrec.jit(residuals), "jacobian": letrec.jit(jacobian)}


def read(given: dict[str, Any]) -> tuple[Any, ...]:
    data, model = given["data"], given["data"]["model"]
    floats = "base_relatives", "inverse_base_absolutes", "base_positions", "weights"
    hand = Hand(
        **{name: np.array(model[name], int) for name in ("parents", "triangles")},
        **{name: np.array(model[name], float) for name in floats},
        is_mirrored=model["is_mirrored"],
    )
    us = np.array(given["us"], float) if len(given["us"]) else None
    matches, points = np.array(data["correspondences"], int), np.array(data["points"], float)
    return np.array(given["theta"], float), us, hand, matches, points


def example(rng: np.random.Generator, size: int = 1600) -> dict[str, Any]:
    bones, vertices = 22, 544
    model = {
        "parents": [-1] + [0 if bone % 4 == 1 else bone - 1 for bone in range(1, bones)],
        "base_relatives": rng.random((bones, 4, 4)),
        "inverse_base_absolutes": rng.random((bones, 4, 4)),
        "base_positions": rng.random((vertices, 4)),
        "weights": rng.dirichlet(np.ones(bones), vertices),
        "triangles": rng.integers(vertices, size=(2 * vertices, 3)),
        "is_mirrored": True,
    }
    matches, points = rng.integers(vertices, size=size), rng.random((size, 3))
    data = {"model": model, "correspondences": matches, "points": points}
    return {"theta": rng.random(26), "us": rng.random((size, 2)) / 2, "data": data}
