"""`to_torch`, held against PyTorch's own autograd and its finite differences."""

import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import letrec

torch = pytest.importorskip("torch", reason="needs the `torch` extra")


@dataclass(frozen=True)
class Node:
    left: "Node | int"
    right: "Node | int"


@dataclass(frozen=True)
class Layer:
    weights: object
    gain: object


TREE = Node(Node(0, 1), Node(2, Node(1, 0)))


@letrec.to_torch
def encode(p, tree):
    """A vector for a tree."""
    if isinstance(tree, int):
        return p["embed"][tree]
    (layer,) = p["layers"]
    below = np.concatenate([encode(p, tree.left), encode(p, tree.right)])
    return layer.gain * np.tanh(layer.weights @ below)


def encode_in_torch(p, tree):
    if isinstance(tree, int):
        return p["embed"][tree]
    (layer,) = p["layers"]
    below = torch.cat([encode_in_torch(p, tree.left), encode_in_torch(p, tree.right)])
    return layer.gain * torch.tanh(layer.weights @ below)


def parameters():
    torch.manual_seed(0)
    return [
        torch.randn(s, dtype=torch.float64, requires_grad=True) for s in ((3, 10), (10, 20), ())
    ]


def nested(embed, weights, gain):
    return {"layers": [Layer(weights, gain)], "embed": embed}


@letrec.to_torch
def weigh(x, y):
    return x * y


def vector(*items, requires_grad=True):
    return torch.tensor(items, dtype=torch.float64, requires_grad=requires_grad)


def test_gradcheck_on_nested_tensors_beside_a_tree():
    assert (encode.__name__, encode.__doc__) == ("encode", "A vector for a tree.")
    assert pickle.loads(pickle.dumps(encode)) is encode
    p = nested(*parameters())
    torch.testing.assert_close(encode(p, TREE), encode_in_torch(p, TREE))
    assert torch.autograd.gradcheck(lambda *xs: encode(nested(*xs), TREE), parameters())


class Encoder(torch.nn.Module):
    def __init__(self, encode):
        super().__init__()
        self.encode, self.inner = encode, torch.nn.ParameterList(parameters())
        self.inner[0].requires_grad_(False)
        self.head = torch.nn.Linear(10, 1, dtype=torch.float64)

    def forward(self, trees):
        return self.head(torch.stack([self.encode(nested(*self.inner), tree) for tree in trees]))


def test_a_module_trains_step_for_step_as_it_does_in_pytorch():
    def train(model):
        optimizer, losses = torch.optim.Adam(model.parameters(), 0.02), []
        for _ in range(30):
            optimizer.zero_grad()
            (loss := ((model([TREE, Node(2, 0)])[:, 0] - vector(1, -1)) ** 2).sum()).backward()
            optimizer.step()
            losses.append(loss.item())
        assert model.inner[0].grad is None
        return losses

    losses = train(Encoder(encode))
    np.testing.assert_allclose(losses, train(Encoder(encode_in_torch)), rtol=1e-7)
    assert losses[-1] < losses[0] / 10


def test_results_of_every_kind_keywords_and_complex_numbers():
    @letrec.to_torch
    def f(indices, x, *, z):
        twice = 2 * x
        return {"a": twice, "b": twice[::-1], "x": x, "at": indices + 1}, (z * z * x[0], len(x))

    def floats(x, z):
        named, (square, _) = f(torch.tensor([1]), x, z=z)
        return named["a"], named["b"], named["x"], square

    x, z = vector(1, 2), torch.tensor([1 + 2j], dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(floats, (x, z))
    named, (_, count) = f(torch.tensor([1]), x, z=z)
    assert (type(count), named["at"].tolist(), named["at"].requires_grad) == (int, [2], False)
    assert len({named[key].untyped_storage().data_ptr() for key in "abx"} | {x.data_ptr()}) == 4


def test_tensors_that_need_no_gradient_or_occur_twice():
    x, data = vector(1, 2), vector(3, 4, requires_grad=False)
    (weigh(x, data) + weigh(x, data)).sum().backward()
    assert (x.grad.tolist(), data.grad) == ([6, 8], None)
    assert torch.autograd.grad(weigh(x, x).sum(), x)[0].tolist() == [2, 4]
    assert not weigh(data, data).requires_grad
    with torch.no_grad():
        assert not weigh(x, x).requires_grad


def test_neither_pass_copies_a_tensor():
    @letrec.to_torch
    def row_times(x, table):
        return x * table[7]

    # Copying the table would take 16 TB.
    x, table = vector(1, 2), vector(3, 4, requires_grad=False).expand(10**12, 2)
    (y := row_times(x, table)).sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([3, 8], [3, 4])
    kept = np.ones(2)
    assert letrec.to_torch(lambda a: a)(kept).data_ptr() == kept.ctypes.data


def test_the_backward_pass_sees_the_draws_and_the_data_of_the_forward_pass():
    @letrec.to_torch
    def dropout(x, rng, scales, axis):
        return np.sum(x * rng.random() * scales[0][0], axis)

    x, rng, scales = vector(1), np.random.default_rng(0), [np.ones(1)]
    y = dropout(x, rng, scales, axis=(0,))
    scales[0][0], scales[0] = 5, np.zeros(1)
    y.backward()
    assert [x.grad.item(), rng.random()] == np.random.default_rng(0).random(2).tolist()


def test_a_change_in_place_before_the_backward_pass_is_detected():
    x, data = vector(1, 2), vector(3, 4, requires_grad=False)
    y = weigh(x, data).sum()
    data.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_a_function_cannot_write_to_a_tensor():
    def clear(x):
        x[0] = 0

    data = vector(3, 4, requires_grad=False)
    with pytest.raises(ValueError, match="read-only"):
        copy.deepcopy(letrec.to_torch(clear))(data)
    assert data.tolist() == [3, 4]


def test_what_cannot_be_done_is_refused():
    x = vector(1, 2)
    with pytest.raises(ValueError, match="CPU, but a tensor is on the device 'meta'"):
        weigh(x, [torch.empty(2, device="meta")])
    with pytest.raises(letrec.CompileError, match="Tensor"):
        letrec.to_torch(lambda y: x * y)(x)


def test_the_backward_pass_reads_the_tape_of_the_forward_pass():
    x = vector(1, 2)
    y = letrec.to_torch(lambda x: np.exp(x))(x)
    x.data.zero_()  # which PyTorch does not notice, and a second run would
    for factor in 1, 2:
        (slope,) = torch.autograd.grad(factor * y.sum(), x, retain_graph=True)
        torch.testing.assert_close(slope, factor * vector(1, 2).exp())


def test_double_backward_sees_the_draws_of_the_forward_pass():
    @letrec.to_torch
    def noisy(p, rng):
        return np.sin(p["x"] * rng.random()) * p["gain"]

    def seeded(x, gain):
        return noisy({"x": x, "gain": gain}, np.random.default_rng(0))

    x, gain = vector(1, 2), vector(3)[0]
    assert torch.autograd.gradgradcheck(seeded, (x, gain))
    rng, twin = np.random.default_rng(1), np.random.default_rng(1)
    y, draw = noisy({"x": x, "gain": gain}, rng), twin.random()
    (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    (curvature,) = torch.autograd.grad(slope.sum(), x)
    torch.testing.assert_close(curvature, -y * draw**2)
    assert rng.random() == twin.random()


def test_a_change_behind_a_read_only_view_is_detected():
    buffer = np.ones(3)
    windows = np.lib.stride_tricks.sliding_window_view(buffer, 2)
    captured = letrec.to_torch(lambda x: x * windows[0])
    for f in captured, lambda x: weigh(x, np.broadcast_to(buffer[:2], (4, 2))):
        f(vector(1, 2)).sum().backward()
        y = f(vector(1, 2)).sum()
        buffer[0] += 1
        with pytest.raises(RuntimeError, match="modified through its base"):
            y.backward()


def test_a_write_is_kept_or_refused():
    @letrec.to_torch
    def count(x, state):
        state["calls"] += 1
        return 2 * x

    x, state = vector(1, requires_grad=False), {"calls": 0}
    count(x, state)
    assert state["calls"] == 1
    with pytest.raises(TypeError, match="changed a dict that holds"):
        count(x, {"calls": 0, "weights": x})


class Squares(torch.nn.Module):
    def forward(self, x):
        return weigh(x + 1, x).sin()


@pytest.mark.filterwarnings("ignore")
def test_a_tracer_is_refused_and_compile_calls_the_function():
    from torch.fx.experimental.proxy_tensor import make_fx

    model, x = Squares(), vector(1, 2)
    y = model(x).sum()
    for trace in [
        lambda: make_fx(model)(x),
        lambda: make_fx(model, pre_dispatch=True)(x),
        lambda: make_fx(model, tracing_mode="symbolic")(x),
        lambda: make_fx(lambda scale: torch.autograd.grad(y, x, scale))(y.detach()),
        lambda: torch.jit.trace(model, x),
        lambda: torch.export.export(model, (x,)),
    ]:
        with pytest.raises(RuntimeError, match="cannot be recorded"):
            trace()
    compiled = torch.compile(model, backend="aot_eager")
    for x in vector(1, 2), vector(3, 4):
        got, want = compiled(x), ((x + 1) * x).sin()
        torch.testing.assert_close(got, want)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (got, want)))
