"""Find the stiffest cantilever that fills 40% of a rectangle, through a sparse solve."""

import fitting
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

import letrec

SHARE, POISSON = 0.4, 0.3


def element() -> np.ndarray:
    """The stiffness of a unit square in plane stress, by Gauss's rule."""
    material = np.array([[1, POISSON, 0], [POISSON, 1, 0], [0, 0, (1 - POISSON) / 2]])
    xs, ys, total = np.array([-1, 1, 1, -1]), np.array([-1, -1, 1, 1]), np.zeros((8, 8))
    for x, y in zip(xs / 3**0.5, ys / 3**0.5, strict=True):
        strain = np.zeros((3, 8))
        strain[0, ::2] = strain[2, 1::2] = xs * (1 + ys * y) / 2
        strain[1, 1::2] = strain[2, ::2] = ys * (1 + xs * x) / 2
        total += strain.T @ material @ strain / 4
    return total / (1 - POISSON**2)


class Beam:
    """It is clamped on the left, and pulled down at the middle of the right."""

    def __init__(self, width: int, height: int) -> None:
        nodes = np.arange((width + 1) * (height + 1)).reshape(width + 1, height + 1)
        corners = np.stack([nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]], -1)
        freedoms = (2 * corners[..., None] + [0, 1]).reshape(-1, 8)
        self.rows, self.columns = np.repeat(freedoms, 8, 1).ravel(), np.tile(freedoms, 8).ravel()
        self.element, self.clamped = element(), 2 * (height + 1)
        self.load = np.zeros(2 * nodes.size - self.clamped)
        self.load[2 * nodes[-1, height // 2] + 1 - self.clamped] = -1
        # Blurring the design rules out checkerboards.
        lines = (np.eye(n, k=-1) + 2 * np.eye(n) + np.eye(n, k=1) for n in (width, height))
        self.blur = sparse.csr_array(sparse.kron(*(m / m.sum(1)[:, None] for m in lines)))


def compliance(design: np.ndarray, beam: Beam) -> float:
    values = np.outer(1e-9 + (beam.blur @ design) ** 3, beam.element).ravel()
    stiffness = sparse.coo_array((values, (beam.rows, beam.columns))).tocsc()
    return beam.load @ spsolve(stiffness[beam.clamped :, beam.clamped :], beam.load)


def improved(design: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The optimality criteria: bisect for the price of material at which the share is kept."""
    low, high, limits = 1e-9, 1e9, (np.maximum(design - 0.2, 1e-3), np.minimum(design + 0.2, 1))
    for _ in range(50):
        price = (low * high) ** 0.5
        new = np.clip(design * np.sqrt(np.maximum(-gradient, 0) / price), *limits)
        low, high = (price, high) if new.mean() > SHARE else (low, price)
    return new


def main(argv: list[str] | None = None) -> None:
    args = fitting.parse(__doc__, argv, height=40, steps=80)
    beam, design = Beam(2 * args.height, args.height), np.full(2 * args.height**2, SHARE)
    objective = letrec.value_and_grad(compliance)
    print(f"{'step':>5}{'compliance':>12}")
    for step in range(args.steps):
        value, gradient = objective(design, beam)
        design = improved(design, gradient)
        if step % 10 == 0 or step == args.steps - 1:
            print(f"{step:5}{value:12.3f}")
    if args.plot:
        with fitting.figure(args.plot) as axes:
            axes.imshow((beam.blur @ design).reshape(-1, args.height).T, cmap="gray_r")
            axes.set(title="The density of material")


if __name__ == "__main__":
    main()
