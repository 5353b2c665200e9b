"""Relay's layers with random attributes, and their gradients, against PyTorch's."""

import numpy as np
import pytest

import letrec
from letrec import relay
from letrec.interpreter import eval_function

torch = pytest.importorskip("torch", reason="needs the `torch` extra")
F = torch.nn.functional


def layers(rng, rank):
    """Calls on `%x` and `%w`, each with PyTorch's function of the two."""

    def draw(low, high):
        return rng.integers(low, high + 1, rank).tolist()

    def named(name):
        return getattr(F, name.format(f"{rank}d"))

    step, pad, gap, size, window = draw(1, 3), draw(0, 1), draw(1, 2), draw(2, 11), draw(2, 3)
    more, counts = [n - 1 for n in step], bool(rng.integers(2))
    common = f"strides={step}, padding={pad}"
    linear = ["linear", "bilinear", "trilinear"][rank - 1]
    resize = f"image.resize{rank}d(%x, size={size}"
    found = {
        f"nn.conv{rank}d(%x, %w, {common}, dilation={gap}, groups=2)": lambda x, w: named("conv{}")(
            x, w, None, step, pad, gap, 2
        ),
        f"nn.conv{rank}d_transpose(%x, %w, {common}, dilation={gap}, output_padding={more}, "
        "groups=2)": lambda x, w: named("conv_transpose{}")(x, w, None, step, pad, more, 2, gap),
        f"nn.max_pool{rank}d(%x, pool_size={window}, {common}, dilation={gap})": lambda x, w: named(
            "max_pool{}"
        )(x, window, step, pad, gap),
        f"nn.avg_pool{rank}d(%x, pool_size={window}, {common}, "
        f"count_include_pad={counts})": lambda x, w: named("avg_pool{}")(
            x, window, step, pad, False, counts
        ),
        f"{resize})": lambda x, w: F.interpolate(x, size, mode=linear),
        f'{resize}, method="nearest_neighbor", coordinate_transformation_mode="asymmetric", '
        'rounding_method="")': lambda x, w: F.interpolate(x, size),
        "nn.lrn(%x, size=3, alpha=0.5f)": lambda x, w: F.local_response_norm(x, 3, 0.5, k=2),
    }
    for kind in ("max", "avg"):
        pool = named(f"adaptive_{kind}_pool{{}}")
        found[f"nn.adaptive_{kind}_pool{rank}d(%x, output_size={size})"] = lambda x, w, pool=pool: (
            pool(x, size)
        )
    if rank == 2:
        found[f'{resize}, method="cubic", cubic_alpha=-0.75f)'] = lambda x, w: F.interpolate(
            x, size, mode="bicubic"
        )
        found['nn.depth_to_space(%x, block_size=2, mode="CDR")'] = lambda x, w: F.pixel_shuffle(
            x, 2
        )
    return found


def drawn(seed, rank):
    """The extents are left to the run, so that the code for `?` is what is tested."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(2, 4, *rng.integers(5, 8, rank)))
    w = rng.normal(size=(4, 2, *rng.integers(2, 4, rank)))
    cases, unknown = layers(rng, rank), f"Tensor[({', '.join('?' * x.ndim)}), float64]"
    energy = " + ".join(f"sum(sin({text}))" for text in cases)
    module = relay.loads(f"""
        def @main(%x: {unknown}, %w: {unknown}) {{ ({", ".join(cases)}) }}
        def @energy(%x: {unknown}, %w: {unknown}) {{ {energy} }}""")
    return module, cases, (x, w), [torch.tensor(a, requires_grad=True) for a in (x, w)]


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_values(rank):
    for seed in range(5):
        module, cases, args, tensors = drawn(seed, rank)
        results = eval_function(module, "main")(*args)
        for (text, layer), got in zip(cases.items(), results, strict=True):
            want = layer(*tensors).detach().numpy()
            np.testing.assert_allclose(got, want, atol=1e-11, strict=True, err_msg=text)


@pytest.mark.slow
@pytest.mark.sweep
def test_gradients():
    module, cases, args, tensors = drawn(0, 2)
    sum(layer(*tensors).sin().sum() for layer in cases.values()).backward()
    for got, tensor in zip(letrec.grad(module["energy"], (0, 1))(*args), tensors, strict=True):
        np.testing.assert_allclose(got, tensor.grad.numpy(), atol=1e-10)
