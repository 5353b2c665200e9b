"""Eager PyTorch, batched or vectorised by hand."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from checks import leaves
from torch import Tensor
from workloads.programs.ray_trace import BOUNCES

from peers import Calls, whole_arrays
from peers.flattening import CHILDREN, FAR, LABEL, WORD, by_level, camera_rays, with_leaves

torch.set_num_threads(1)


def _calls(loss: Callable[[Any], Tensor], params: Any) -> Calls:
    tensors = [torch.tensor(np.asarray(leaf), requires_grad=True) for leaf in leaves(params)]
    p = with_leaves(params, tensors)

    def gradient() -> tuple[Tensor, Any]:
        value = loss(p)
        return value.detach(), torch.autograd.grad(value, tensors, materialize_grads=True)

    return Calls(gradient=gradient)


def _tree_model(params: Any, trees: Any, leaf: Any, node: Any) -> Calls:
    """A step for each height, over a shrinking pool of states that wait for their parent.

    A state is a tuple of matrices, of which the classifier reads the first.
    """
    rows, starts = by_level(trees)
    waiting, steps, place = np.arange(starts[1]), [], np.empty(len(rows), np.int64)
    for lo, hi in pairwise(starts[1:]):
        place[waiting] = np.arange(len(waiting))
        used = place[rows[lo:hi, CHILDREN].ravel()]
        rest = np.delete(np.arange(len(waiting)), used)
        steps.append((torch.tensor(np.concatenate([used, rest])), [len(used), len(rest)]))
        waiting = np.concatenate([waiting[rest], np.arange(lo, hi)])
    words, labels = torch.tensor(rows[: starts[1], WORD]), torch.tensor(rows[:, LABEL])

    def loss(p: Any) -> Tensor:
        pool = leaf(p, F.embedding(words, p.embed))
        hidden = [pool[0]]
        for order, sizes in steps:
            parts = [matrix.index_select(0, order).split(sizes) for matrix in pool]
            new = node(p, *(children.view(sizes[0] // 2, -1) for children, _ in parts))
            hidden.append(new[0])
            pool = [torch.cat([rest, matrix]) for (_, rest), matrix in zip(parts, new, strict=True)]
        logits = F.linear(torch.cat(hidden), p.w_out, p.b_out)
        return F.cross_entropy(logits, labels, reduction="sum") / len(trees)

    return _calls(loss, params)


def tree_lstm(params: Any, trees: Any) -> Calls:
    def leaf(p: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        i, o, u = F.linear(x, p.w_leaf, p.b_leaf).chunk(3, -1)
        c = i.sigmoid() * u.tanh()
        return o.sigmoid() * c.tanh(), c

    def node(p: Any, hs: Tensor, cs: Tensor) -> tuple[Tensor, Tensor]:
        i, o, u, fl, fr = F.linear(hs, p.w_node, p.b_node).chunk(5, -1)
        cl, cr = cs.chunk(2, -1)
        c = (i.sigmoid() * u.tanh()).addcmul(fl.sigmoid(), cl).addcmul(fr.sigmoid(), cr)
        return o.sigmoid() * c.tanh(), c

    return _tree_model(params, trees, leaf, node)


def tree_rnn(params: Any, trees: Any) -> Calls:
    def node(p: Any, hs: Tensor) -> tuple[Tensor]:
        return (F.linear(hs, p.w_node, p.b_node).tanh(),)

    return _tree_model(params, trees, lambda _, x: (x,), node)


def adaptive_quad(params: Any, *limits: float) -> Calls:
    def loss(p: Any) -> Tensor:
        points, weights = map(torch.from_numpy, whole_arrays.simpson_mesh(params, *limits))
        return torch.sum(weights * whole_arrays.signal(torch, p, points))

    return _calls(loss, params)


def soft_dtw(x: np.ndarray, y: np.ndarray, gamma: float) -> Calls:
    """A step for each anti-diagonal."""
    columns, outside, ys = map(torch.tensor, (*whole_arrays.anti_diagonals(len(x), len(y)), y))

    def loss(xs: Tensor) -> Tensor:
        last = torch.full_like(outside[0], FAR)
        edge = last[:1]
        corner = torch.cat([0 * edge, last[1:]])
        for cost in (xs - ys[columns]) ** 2 + outside:
            up = torch.cat([edge, last[:-1]])
            best = torch.logaddexp(torch.logaddexp(corner / -gamma, up / -gamma), last / -gamma)
            last, corner = cost - gamma * best, up
        return last[-1]

    return _calls(loss, x)


def expr_fit(constants: np.ndarray, expr: Any, *points: np.ndarray) -> Calls:
    xs, ys = map(torch.tensor, points)
    return _calls(lambda c: whole_arrays.expr_fit(torch, c, expr, xs, ys), constants)


def ray_trace(params: Any, target: np.ndarray) -> Calls:
    """Every ray makes every bounce, under a mask. Vectors are the columns of (3, rays) arrays."""
    rays = torch.tensor(camera_rays(*target.shape[:2]).T.copy())
    wanted = torch.tensor(target.reshape(-1, 3).T.copy())

    def distances(center: Tensor, radius: Tensor, origin: Tensor, direction: Tensor) -> Tensor:
        offset = origin - center
        b = (offset * direction).sum(-2)
        square = b * b - (offset * offset).sum(-2) + radius**2
        t = -b - torch.where(square > 0, square, 1).sqrt()
        return torch.where((square > 0) & (t > 1e-6), t, FAR)

    def loss(scene: Any) -> Tensor:
        fields = zip(*(vars(sphere).values() for sphere in scene.spheres), strict=True)
        centers, radii, colors, mirrors = (torch.stack(field, -1) for field in fields)
        origin, direction, image, weight = torch.zeros_like(rays), rays, 0, 1
        for _ in range(BOUNCES + 1):
            with torch.no_grad():
                k = distances(centers.T[..., None], radii[:, None], origin, direction).min(0)[1]
            center, radius, color, mirror = (
                field.index_select(-1, k) for field in (centers, radii, colors, mirrors)
            )
            t = distances(center, radius, origin, direction)
            hit = t < FAR
            origin = origin + torch.where(hit, t, 0) * direction
            normal, light = (origin - center) / radius, scene.light[:, None] - origin
            shade = 0.1 + ((normal * light).sum(0) / (light * light).sum(0).sqrt()).relu()
            image = image + weight * torch.where(hit, color * shade, scene.sky[:, None])
            weight = torch.where(hit, weight * mirror, 0)
            direction = direction - 2 * torch.where(hit, (direction * normal).sum(0), 0) * normal
        return torch.sum((image - wanted) ** 2) / rays.shape[1]

    return _calls(loss, params)


def mlp(params: Any, *batch: np.ndarray) -> Calls:
    images, labels = map(torch.tensor, batch)

    def loss(layers: Any) -> Tensor:
        x = images
        for layer in layers[:-1]:
            x = torch.addmm(layer.b, x, layer.w).relu_()
        return F.cross_entropy(torch.addmm(layers[-1].b, x, layers[-1].w), labels)

    return _calls(loss, params)


PROGRAMS = {
    f.__name__: f for f in (tree_lstm, tree_rnn, adaptive_quad, soft_dtw, expr_fit, ray_trace, mlp)
}
