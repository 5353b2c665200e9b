"""JAX with everything under `jit`, rewritten to fixed shapes and `lax` control flow."""

import heapq
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from checks import leaves
from jax import Array, lax
from workloads.programs.ray_trace import BOUNCES

from peers import Calls, whole_arrays
from peers.flattening import CHILDREN, FAR, LABEL, WORD, by_level, camera_rays, with_leaves

# The second flag makes a whole loop one kernel, which the solvers gain much from.
os.environ["XLA_FLAGS"] = (
    "--xla_cpu_multi_thread_eigen=false "
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"
)
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)

State = tuple[Any, ...]


def _forward_mode(f: Callable[..., Array]) -> Callable[..., Any]:
    def value_and_grad(scalars: list[Array], *data: Any) -> tuple[Array, Array]:
        jacobian = jax.jacfwd(lambda v: (f(list(v), *data),) * 2, has_aux=True)
        return jacobian(jnp.stack(scalars))[::-1]

    return value_and_grad


def _calls(loss: Any, params: Any, *data: Any, mode: Any = jax.value_and_grad) -> Calls:
    """`data` stays an argument of the compiled code, so that XLA cannot fold it."""
    args = jax.device_put(([np.asarray(leaf) for leaf in leaves(params)], *data))
    function = mode(lambda flat, *data: loss(with_leaves(params, flat), *data))
    compiled = jax.jit(function).lower(*args).compile()
    return Calls(gradient=lambda: jax.block_until_ready(compiled(*args)))


def _packed_steps(rows: np.ndarray, tips: int, lanes: int) -> np.ndarray:
    """Each step has ready nodes of any trees, those farthest from a root first. -1 is padding."""
    depth, parent = [0] * len(rows), {}
    for node in reversed(range(tips, len(rows))):
        for child in rows[node, CHILDREN]:
            depth[child], parent[child] = depth[node] + 1, node
    awaited, ready, steps, done = [2] * len(rows), [], [], list(range(tips))
    while done:
        for above in (parent[node] for node in done if node in parent):
            awaited[above] -= 1
            if not awaited[above]:
                heapq.heappush(ready, (-depth[above], above))
        done = [heapq.heappop(ready)[1] for _ in range(min(lanes, len(ready)))]
        steps.append(done + [-1] * (lanes - len(done)))
    return np.array(steps[:-1])


def _tree_model(params: Any, trees: Any, leaf: Any, node: Any) -> Calls:
    """The leaves in one batch, then a scan over a buffer of states, with a lane for each tree."""
    rows, (_, tips, *_) = by_level(trees)
    steps, hidden = _packed_steps(rows, tips, lanes=len(trees)), params.w_out.shape[1]
    order = np.concatenate([np.arange(tips), steps.ravel()])
    slot = np.zeros(len(rows) + 1, np.int32)
    slot[order] = np.arange(len(order))

    def loss(p: Any, words: Array, children: Array, labels: Array, mask: Array) -> Array:
        def step(carry: State, pairs: Array) -> tuple[State, None]:
            states, at = carry
            below = states[pairs]
            product = below[:, :, :hidden].reshape(len(pairs), -1) @ p.w_node.T + p.b_node
            new = node(product, below[:, :, hidden:])
            return (lax.dynamic_update_slice_in_dim(states, new, at, 0), at + len(pairs)), None

        states = jnp.pad(leaf(p, p.embed[words]), [(0, steps.size), (0, 0)])
        (states, _), _ = lax.scan(step, (states, len(words)), children)
        scores = jax.nn.log_softmax(states[:, :hidden] @ p.w_out.T + p.b_out)
        return -jnp.sum(jnp.take_along_axis(scores, labels[:, None], 1)[:, 0] * mask) / len(trees)

    children, mask = slot[rows[steps, CHILDREN]], (order >= 0).astype(np.float32)
    return _calls(loss, params, rows[:tips, WORD], children, rows[order, LABEL], mask)


def tree_lstm(params: Any, trees: Any) -> Calls:
    sigmoid = jax.nn.sigmoid

    def leaf(p: Any, x: Array) -> Array:
        i, o, u = jnp.split(x @ p.w_leaf.T + p.b_leaf, 3, 1)
        c = sigmoid(i) * jnp.tanh(u)
        return jnp.concatenate([sigmoid(o) * jnp.tanh(c), c], 1)

    def node(product: Array, cells: Array) -> Array:
        i, o, u, fl, fr = jnp.split(product, 5, 1)
        c = sigmoid(i) * jnp.tanh(u) + sigmoid(fl) * cells[:, 0] + sigmoid(fr) * cells[:, 1]
        return jnp.concatenate([sigmoid(o) * jnp.tanh(c), c], 1)

    return _tree_model(params, trees, leaf, node)


def tree_rnn(params: Any, trees: Any) -> Calls:
    return _tree_model(params, trees, lambda _, x: x, lambda product, _: jnp.tanh(product))


def adaptive_ode(params: Any, *data: Any) -> Calls:
    """Both loops as one state machine. Forward mode needs no bound on its steps, and is faster."""

    def loss(p: Any, y0: Array, observed: Array, span: Array, tol: Array) -> Array:
        def f(y: Array) -> Array:
            return y * jnp.stack([p.growth - p.predation * y[1], p.conversion * y[0] - p.death])

        def step(state: State) -> State:
            index, remaining, h, y, k1, total = state
            h = jnp.minimum(h, remaining)
            k2 = f(y + h / 2 * k1)
            k3 = f(y + 3 * h / 4 * k2)
            proposal = y + h / 9 * (2 * k1 + 3 * k2 + 4 * k3)
            k4 = f(proposal)
            error = jnp.linalg.norm(h / 72 * (6 * k2 + 8 * k3 - 5 * k1 - 9 * k4)) / tol
            ok = error <= 1
            remaining = jnp.where(ok, remaining - h, remaining)
            y, k1 = jnp.where(ok, proposal, y), jnp.where(ok, k4, k1)
            h = h * jnp.clip(0.9 * (error + 1e-12) ** (-1 / 3), 0.2, 5.0)
            end = remaining <= 0
            total += jnp.where(end, jnp.sum((y - observed[index]) ** 2), 0)
            remaining, h = jnp.where(end, span, remaining), jnp.where(end, 0.1, h)
            return index + end, remaining, h, y, k1, total

        start = (0, span, 0.1, y0, f(y0), 0.0)
        return lax.while_loop(lambda state: state[0] < len(observed), step, start)[-1]

    return _calls(loss, params, *data, mode=_forward_mode)


def adaptive_quad(params: Any, *limits: float) -> Calls:
    """An explicit stack finds the mesh, and a fixed rule on it is differentiated."""
    bound = len(whole_arrays.simpson_mesh(params, *limits)[0]) * 9 // 8

    def find_mesh(p: Any, lo: Array, hi: Array, tol: Array) -> Array:
        def step(state: State) -> State:
            top, stack, count, mesh = state
            a, b, fa, fm, fb, whole, tol = stack[top]
            m = (a + b) / 2
            fl, fr = whole_arrays.signal(jnp, p, jnp.stack([(a + m) / 2, (m + b) / 2]))
            left, right = (m - a) / 6 * (fa + 4 * fl + fm), (b - m) / 6 * (fm + 4 * fr + fb)
            done = jnp.abs(left + right - whole) <= 15 * tol
            halves = [[m, b, fm, fr, fb, right, tol / 2], [a, m, fa, fl, fm, left, tol / 2]]
            stack = lax.dynamic_update_slice_in_dim(stack, jnp.array(halves), top, 0)
            mesh = lax.dynamic_update_index_in_dim(mesh, jnp.stack([a, b - a]), count, 0)
            return top + jnp.where(done, -1, 1), stack, count + done, mesh

        fa, fm, fb = whole_arrays.signal(jnp, p, jnp.stack([lo, (lo + hi) / 2, hi]))
        first = jnp.stack([lo, hi, fa, fm, fb, (hi - lo) / 6 * (fa + 4 * fm + fb), tol])
        start = (0, jnp.zeros((32, 7)).at[0].set(first), 0, jnp.zeros((bound, 2)))
        return lax.while_loop(lambda state: state[0] >= 0, step, start)[-1]

    def loss(p: Any, *limits: Array) -> Array:
        fixed = with_leaves(params, lax.stop_gradient(list(vars(p).values())))
        starts, widths = find_mesh(fixed, *limits).T
        values = whole_arrays.signal(jnp, p, starts + widths * jnp.linspace(0, 1, 5)[:, None])
        return jnp.sum(whole_arrays.BOOLE_WEIGHTS[:, None] * widths * values)

    return _calls(loss, params, *limits)


def soft_dtw(x: np.ndarray, y: np.ndarray, gamma: float) -> Calls:
    """A scan over anti-diagonals."""
    columns, outside = whole_arrays.anti_diagonals(len(x), len(y))

    def loss(x: Array, y: Array, gamma: Array) -> Array:
        def step(carry: State, cost: Array) -> tuple[State, None]:
            last, corner = carry
            up = jnp.concatenate([far[:1], last[:-1]])
            low = lax.stop_gradient(jnp.minimum(jnp.minimum(corner, up), last))
            total = sum(jnp.exp((low - v) / gamma) for v in (corner, up, last))
            return (cost + (low - gamma * jnp.log(total)), up), None

        far = jnp.full(len(x), FAR)
        (last, _), _ = lax.scan(step, (far, far.at[0].set(0)), (x - y[columns]) ** 2 + outside)
        return last[-1]

    return _calls(loss, x, y, gamma)


def expr_fit(constants: np.ndarray, expr: Any, *points: np.ndarray) -> Calls:
    """Traced for this one expression: another would compile again."""
    return _calls(lambda c, *xy: whole_arrays.expr_fit(jnp, c, expr, *xy), constants, *points)


def ray_trace(params: Any, target: np.ndarray) -> Calls:
    """A ray is a scan over bounces with an argmin over the spheres, and the image a `vmap`."""

    def distances(center: Array, radius: Array, origin: Array, direction: Array) -> Array:
        offset = origin - center
        b = jnp.sum(offset * direction, -1)
        square = b * b - jnp.sum(offset * offset, -1) + radius**2
        t = -b - jnp.sqrt(jnp.where(square > 0, square, 1))
        return jnp.where((square > 0) & (t > 1e-6), t, FAR)

    def loss(scene: Any, rays: Array, wanted: Array) -> Array:
        fields = zip(*(vars(sphere).values() for sphere in scene.spheres), strict=True)
        centers, radii, colors, mirrors = map(jnp.stack, fields)

        def bounce(state: State, _: None) -> tuple[State, None]:
            origin, direction, weight, color = state
            k = jnp.argmin(distances(centers, radii, origin, direction))
            t = distances(centers[k], radii[k], origin, direction)
            hit = t < FAR
            point = origin + jnp.where(hit, t, 0) * direction
            normal, light = (point - centers[k]) / radii[k], scene.light - point
            shade = 0.1 + jnp.maximum(0, jnp.sum(normal * light) / jnp.linalg.norm(light))
            color += weight * jnp.where(hit, colors[k] * shade, scene.sky)
            reflected = direction - 2 * jnp.sum(direction * normal) * normal
            weight = jnp.where(hit, weight * mirrors[k], 0)
            return (point, jnp.where(hit, reflected, direction), weight, color), None

        def trace(ray: Array) -> Array:
            start = (jnp.zeros(3), ray, 1.0, jnp.zeros(3))
            return lax.scan(bounce, start, length=BOUNCES + 1)[0][-1]

        return jnp.sum((jax.vmap(trace)(rays) - wanted) ** 2) / len(rays)

    return _calls(loss, params, camera_rays(*target.shape[:2]), target.reshape(-1, 3))


def mlp(params: Any, *batch: np.ndarray) -> Calls:
    def loss(layers: Any, x: Array, labels: Array) -> Array:
        for layer in layers[:-1]:
            x = jnp.maximum(x @ layer.w + layer.b, 0)
        scores = jax.nn.log_softmax(x @ layers[-1].w + layers[-1].b)
        return -jnp.mean(scores[jnp.arange(len(labels)), labels])

    return _calls(loss, params, *batch)


PROGRAMS = {
    f.__name__: f
    for f in (tree_lstm, tree_rnn, adaptive_ode, adaptive_quad, soft_dtw, expr_fit, ray_trace, mlp)
}
