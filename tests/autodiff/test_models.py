"""Objects under a derivative: their own functions, their cached properties and their state."""

import copy
import random
from collections import deque
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pytest

import letrec
from letrec import grad, hessian, jacfwd, jacrev, jvp, value_and_grad, vjp

X = np.array([0.5, 2.0])

DERIVATIVES = {
    "grad": lambda f, model: grad(f)(model).w,
    "vjp": lambda f, model: vjp(f, model)[1](1.0)[0].w,
    "vjp by replay": lambda f, model: vjp(lambda m: (f(m),), model)[1]((1.0,))[0].w,
    "jacfwd": lambda f, model: jacfwd(f)(model).w,
}


def scaled(model, x):
    return model.w * x


class Linked:
    def __init__(self):
        self.w, self.calls = np.array([3.0, 4.0]), 0
        self.steps = [lambda x: self.w * x, self.forward, partial(scaled, self)]
        self.again = partial(self.forward, x=X)

    def forward(self, x):
        self.calls += 1
        return self.w * x


def through_links(model):
    x = model.again()
    for step in model.steps:
        x = step(x)
    return x.sum()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["vjp", "jacfwd"])
def test_a_weight_reached_through_the_model_s_own_functions(interpreted, name):
    model = Linked()
    slope = DERIVATIVES[name](interpreted(through_links), model)
    np.testing.assert_allclose(slope, 4 * model.w**3 * X)
    assert model.calls == 2


def test_links_in_machine_code():
    model = Linked()
    np.testing.assert_allclose(grad(through_links)(model).w, 4 * model.w**3 * X)


def test_a_function_that_holds_the_array_itself(interpreted):
    w, other = np.array([3.0, 4.0]), np.ones(2)
    f = interpreted(grad(lambda p: p["layer"](X) + p["w"].sum()))
    assert f({"w": w, "layer": partial(np.dot, w)})["w"].tolist() == (X + 1).tolist()
    assert f({"w": w, "layer": lambda x: other @ x})["w"].tolist() == [1, 1]
    with pytest.raises(ValueError, match="holds a view"):
        f({"w": w, "layer": partial(np.dot, w[::-1])})


class Scalar:
    def __init__(self, w):
        self.w = w
        self.layer = lambda x: self.w * x


def test_a_model_that_compiled_code_makes(interpreted):
    assert interpreted(lambda w: grad(lambda m: m.layer(2.0) * m.w)(Scalar(w)).w)(3.0) == 12


def test_another_name_for_the_argument_is_another_variable(interpreted):
    model = Scalar(3.0)
    assert interpreted(grad(lambda m, same: m.layer(2.0) * same.w))(model, model).w == 6


def test_a_link_to_scratch_is_refused(interpreted):
    def f(model):
        model.w = model.w * 2
        return model.layer(2.0)

    with pytest.raises(ValueError, match="take the object as an argument"):
        interpreted(grad(f))(Scalar(3.0))


class Cached:
    def __init__(self):
        self.w, self.size, self.calls = np.array([2.0, 3.0]), 2, 0

    @cached_property
    def square(self):
        return self.w * self.w

    @cached_property
    def total(self):
        return self.square.sum()

    @cached_property
    def weights(self):
        return np.frombuffer(np.ones(self.size).tobytes())


def through_caches(model):
    model.calls += 1
    return model.total * model.weights[0]


@pytest.mark.parametrize("name", ["grad", pytest.param("vjp", marks=pytest.mark.slow)])
def test_a_cached_property_that_has_been_read(interpreted, name):
    model, f = Cached(), interpreted(through_caches)
    through_caches(model)
    assert DERIVATIVES[name](f, model).tolist() == [4, 6]
    model.w += 1
    with pytest.raises(ValueError, match=r"`Cached\.square` was cached before"):
        DERIVATIVES[name](f, model)
    del model.square, model.total
    assert DERIVATIVES[name](f, model).tolist() == [6, 8]
    assert "square" not in vars(model) and model.calls == 3


class Stateful:
    def __init__(self):
        self.w, self.mean, self.peak = np.array([1.0, -2.0]), np.zeros(2), np.zeros(2)
        self.calls, self.counts, self.history, self.recent = (
            0,
            np.zeros(2, int),
            [],
            deque(maxlen=2),
        )
        self.table, self.noise, self.rng = {}, random.Random(0), np.random.default_rng(0)

    def state(self):
        arrays = [a.tolist() for a in (self.w, self.mean, self.peak, self.counts)]
        draws = copy.deepcopy(self.noise).gauss(), copy.deepcopy(self.rng).random()
        return *arrays, self.calls, self.history, list(self.recent), self.table, draws


def noisy(model):
    model.calls += 1
    if model.calls not in model.table:
        model.table[model.calls] = 0.5**model.calls
    y = model.w * X * (model.noise.gauss() + model.rng.random())
    model.mean = 0.5 * model.mean + y
    np.maximum(model.peak, y, out=model.peak)
    model.counts[model.calls % 2] += 1
    value = (y[0] ** 2 + y[1]) * model.table[model.calls]
    model.history.append(value)
    model.recent.append(value)
    return value


@pytest.mark.slow
def test_state_moves_on_as_in_cpython():
    plain, model = Stateful(), Stateful()
    history, f = model.history, value_and_grad(noisy)
    assert [f(model)[0] for _ in range(3)] == [noisy(plain) for _ in range(3)]
    assert model.state() == plain.state()
    assert model.history is history


class Norm:
    def __init__(self):
        self.w, self.mean, self.var, self.baseline = np.ones(2), np.zeros(2), np.ones(2), 0.0
        self.training, self.calls, self.noise = True, 0, random.Random(1)

    def __call__(self, x):
        self.calls += 1
        if self.training:
            mean, var = x.mean(), x.var() + self.noise.random()
            self.mean = 0.5 * self.mean + mean
            self.var *= 0.5
            self.var += var
        else:
            mean, var = self.mean, self.var
        y = self.w * (x - mean) / var - self.baseline
        self.baseline = y[0]
        return y


def assert_same_state(layer, plain):
    assert (layer.calls, layer.noise.getstate()) == (plain.calls, plain.noise.getstate())
    for name in ("w", "mean", "var", "baseline"):
        np.testing.assert_allclose(getattr(layer, name), getattr(plain, name))


@pytest.mark.slow
def test_state_that_is_read_first_or_in_another_mode(interpreted):
    def f(layers):
        x = X
        for layer in layers:
            x = layer(x)
        return x[0] * x[1]

    plain, layers, slope = [Norm(), Norm()], [Norm(), Norm()], interpreted(value_and_grad(f))
    for training in (True, True, False):
        for layer in plain + layers:
            layer.training = training
        assert slope(layers)[0] == pytest.approx(f(plain))
        for pair in zip(layers, plain, strict=True):
            assert_same_state(*pair)


@pytest.mark.slow
@pytest.mark.parametrize(
    "derivative",
    [
        lambda f, model: jvp(f, (model,), (letrec.tree_map(lambda w: w, model),)),
        lambda f, model: vjp(f, model)[1](1.0),
        lambda f, model: vjp(lambda m: (f(m),), model)[1]((1.0,)),
        lambda f, model: jacrev(lambda m: f(m) * X)(model),
        lambda f, model: hessian(f)(model),
    ],
    ids=["jvp", "vjp", "vjp by replay", "jacrev", "hessian"],
)
def test_state_moves_on_once_in_every_derivative(interpreted, derivative):
    def f(model):
        return model(X)[0] ** 2

    plain, model = Norm(), Norm()
    f(plain)
    interpreted(lambda model: derivative(f, model))(model)
    assert_same_state(model, plain)


@pytest.mark.slow
def test_state_that_only_an_inner_derivative_writes(interpreted):
    plain, model = Norm(), Norm()
    plain(X)
    interpreted(grad(lambda model: grad(lambda x: model(x)[0])(X)[0]))(model)
    assert_same_state(model, plain)


class Statistics:
    def __init__(self):
        self.w, self.means = [np.ones(2), X.copy()], [np.zeros(2), np.zeros(2)]
        self.losses, self.recent, self.by_step = [1.0], deque([1.0], maxlen=2), {0: 1.0}
        self.ring, self.next = np.ones(3), 0

    def state(self):
        arrays = [a.tolist() for a in (*self.w, *self.means, self.ring)]
        return arrays, self.losses, list(self.recent), self.by_step, self.next


def against_the_past(model):
    y = sum(model.losses) + sum(model.recent) + sum(model.by_step.values()) + model.ring.sum()
    for k in range(2):
        y += np.sum(model.w[k] * (X - model.means[k]))
    for k in range(2):
        model.means[k] *= 0.5
        model.means[k] += X
    model.losses.append(y)
    model.recent.append(y)
    model.by_step[len(model.losses)] = model.ring[model.next] = y
    model.next = (model.next + 1) % 3
    return y


@pytest.mark.slow
def test_containers_that_are_read_before_they_change():
    plain, model = Statistics(), Statistics()
    held, f = [model.losses, model.ring, *model.means], value_and_grad(against_the_past)
    for _ in range(4):
        slope = X - plain.means[1]
        value, gradient = f(model)
        assert (value, gradient.w[1].tolist()) == (against_the_past(plain), slope.tolist())
        assert model.state() == plain.state()
    assert list(map(id, held)) == list(map(id, [model.losses, model.ring, *model.means]))


@dataclass
class Particle:
    x: float
    v: float
    work: np.ndarray
    top: int = 0
    steps: int = 0


def test_scratch_stays_beside_state(compiled):
    def f(p):
        for _ in range(2):
            p.v -= p.x
            p.x += p.v
            p.work[p.top] = p.x
            p.top += 1
            p.steps += 1
        return p.x + p.work[0]

    p = Particle(1.0, 2.0, np.zeros(2))
    gradient = compiled(grad(f))(p)
    assert (gradient.x, gradient.v) == (-1, 2)
    assert (p.x, p.v, p.work.tolist(), p.top, p.steps) == (1, 2, [0, 0], 0, 2)


def test_layers_may_share_a_generator_and_state_outlasts_an_exception(interpreted):
    def f(layers):
        layers[0].calls += 1
        if layers[0].calls > 1:
            raise KeyError
        return sum(layer.w[0] * layer.noise.gauss() for layer in layers)

    layers, draws, slope = [Norm(), Norm()], random.Random(1), interpreted(grad(f))
    layers[1].noise = layers[0].noise
    assert [layer.w[0] for layer in slope(layers)] == [draws.gauss(), draws.gauss()]
    with pytest.raises(KeyError):
        slope(layers)
    assert layers[0].calls == 2


@dataclass
class Cell:
    w: float
    hidden: float = 0.5
    calls: int = 0


def recurrent(cell, x):
    cell.calls += 1
    cell.hidden *= cell.w
    return cell.hidden / x


def with_a_whole_weight(cell, x):
    cell.calls += 1
    return cell.w / x


@pytest.mark.parametrize(("f", "w"), [(recurrent, 2.0), (with_a_whole_weight, 2)])
def test_state_beside_what_is_copied_outlasts_an_exception(f, w, compiled):
    def guarded(cell):
        try:
            return jvp(lambda cell: f(cell, 0.0), (cell,), (Cell(1.0),))[1]
        except ZeroDivisionError:
            return cell.calls

    cell = Cell(w)
    with pytest.raises(ZeroDivisionError) as caught:
        compiled(grad(f))(cell, 0.0)
    assert f.__name__ in [frame.name for frame in caught.traceback]
    assert compiled(guarded)(cell) == 2
    assert repr(cell) == repr(Cell(w, 0.5, 2))
