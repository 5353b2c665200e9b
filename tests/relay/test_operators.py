"""Every operator against a definition written for the test, mostly as loops over elements."""

import itertools
import math
import operator
import re
from functools import cache, partial

import numpy as np
import pytest

import letrec
from letrec import CompileError, relay
from letrec.interpreter import eval_function
from letrec.relay.operators import OPERATORS

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.normal(size=shape)


INPUTS = {
    "a": floats(2, 3),
    "b": floats(3),
    "c": floats(3),
    "p": np.abs(floats(3)) + 0.5,
    "i": np.array([7, -7, 7, -7, 0, 6], np.int32),
    "j": np.array([2, 2, -2, -2, 5, -3], np.int32),
    "k": np.array([[2, -1], [0, 5]], np.int32),
    "u": np.array([True, True, False, False]),
    "v": np.array([True, False, True, False]),
    "t": floats(2, 3, 4),
    "s": floats(2, 5, 4),
    "w": floats(5, 3),
    "x": floats(2, 4, 6, 5),
    "f": floats(6, 4, 3, 2),
    "g": floats(6, 2, 3, 2),
    "d": floats(4, 2, 2, 2),
    "h": np.array([-2.5, -0.5, 0.49999999999999994, 0.5, 1.5, 2.75]),
    "q": np.array([[2, 0], [1, 1]], np.int32),
    "y": floats(1, 2, 3, 4, 2),
}
a, b, c, p, i, j, k, u, v, t, s, w, x, f, g, d, h, q, y = INPUTS.values()


def each(function, *arrays, dtype=None):
    spread = np.broadcast_arrays(*arrays)
    items = [function(*row) for row in zip(*(z.ravel().tolist() for z in spread), strict=True)]
    return np.array(items, dtype or spread[0].dtype).reshape(spread[0].shape)


def table(shape, function, dtype=float):
    return np.array([function(*at) for at in np.ndindex(*shape)], dtype).reshape(shape)


def convolved(image, kernel, stride=(1, 1), pad=(0, 0, 0, 0), gap=(1, 1), groups=1):
    (n, _, h, wide), (o, per, kh, kw) = image.shape, kernel.shape
    rows = len(range(0, h + pad[0] + pad[2] - (kh - 1) * gap[0], stride[0]))
    columns = len(range(0, wide + pad[1] + pad[3] - (kw - 1) * gap[1], stride[1]))

    def at(m, out, row, column):
        total = 0
        for q, dy, dx in np.ndindex(per, kh, kw):
            y, z = row * stride[0] + dy * gap[0] - pad[0], column * stride[1] + dx * gap[1] - pad[1]
            if 0 <= y < h and 0 <= z < wide:
                total += image[m, out // (o // groups) * per + q, y, z] * kernel[out, q, dy, dx]
        return total

    return table((n, o, rows, columns), at)


def pooled(combine, shape, size, stride, pad, gap=1):
    """`combine` gets the elements under the window, and how many places lie on padding."""

    def at(m, q, row, column):
        ys, zs = ([n * stride - pad + gap * e for e in range(size)] for n in (row, column))
        places = [(y, z) for y in ys for z in zs if y < 6 + pad and z < 5 + pad]
        seen = [x[m, q, y, z] for y, z in places if 0 <= y < 6 and 0 <= z < 5]
        return combine(seen, len(places) - len(seen))

    return table((2, 4, *shape), at)


def slid(image, size, combine):
    """`combine` gets each window of an image of any dimension, with its batch and channel."""
    shape = (*image.shape[:2], *(extent - size + 1 for extent in image.shape[2:]))
    return table(shape, lambda m, n, *at: combine(image[m, n, *(slice(e, e + size) for e in at)]))


def sprayed(image, kernel, stride):
    """A transposed convolution: each pixel adds a copy of the kernel."""
    space = (np.array(image.shape[2:]) - 1) * stride + kernel.shape[2:]
    result = np.zeros((len(image), kernel.shape[1], *space))
    for (m, n, *at), value in np.ndenumerate(image):
        for (o, *tap), weight in np.ndenumerate(kernel[n]):
            result[m, o, *(stride * np.array(at) + tap)] += value * weight
    return result


def stretched(image, sizes, source):
    """Linear interpolation, where `source(index, extent, size)` places each new pixel."""
    for axis, size in enumerate(sizes, 2):
        old = range(image.shape[axis])
        new = [source(n, len(old), size) for n in range(size)]
        image = np.apply_along_axis(partial(np.interp, new, old), axis, image)
    return image


def changed(array, *writes):
    array = array.copy()
    for at, value in writes:
        array[at] = value
    return array


def standard(value, among, epsilon=1e-5):
    return (value - among.mean()) / math.sqrt(among.var() + epsilon)


def softmax(m, n):
    return math.exp(a[m, n]) / sum(map(math.exp, a[m]))


def clamped(n, extent):
    return min(max(n, 0), extent - 1)


NHWC, BACK = "transpose(%x, axes=[0, 2, 3, 1])", (0, 2, 3, 1)
COMPARISONS = {
    "equal": "eq",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
}

# fmt: off
CASES = {
    "arithmetic": {
        "add(%a, %b)": each(operator.add, a, b),
        "subtract(%a, %b)": each(operator.sub, a, b),
        "multiply(%a, %b)": each(operator.mul, a, b),
        "divide(%a, %b)": each(operator.truediv, a, b),
        "divide(%i, %j)": each(lambda m, n: int(m / n), i, j),
        "mod(%i, %j)": each(math.fmod, i, j),
        "mod(%a, %b)": each(math.fmod, a, b),
        "floor_divide(%i, %j)": each(operator.floordiv, i, j),
        "floor_mod(%i, %j)": each(operator.mod, i, j),
        "floor_mod(%a, %b)": each(operator.mod, a, b),
        "power(%p, %a)": each(math.pow, p, a),
        "maximum(%a, %b)": each(max, a, b),
        "minimum(%i, %j)": each(min, i, j),
        "%i * 2147483647": each(lambda m: (m * 2147483647 + 2**31) % 2**32 - 2**31, i),
    },
    "logic": {
        **{f"{name}(%i, abs(%j) + 5)": each(getattr(operator, op), i, abs(j) + 5, dtype=bool)
           for name, op in COMPARISONS.items()},
        "logical_and(%u, %v)": each(operator.and_, u, v),
        "logical_or(%u, %v)": each(operator.or_, u, v),
        "logical_not(%u)": each(operator.not_, u),
        "where(%a > 0f64, %b, %c)": each(lambda m, n, o: n if m > 0 else o, a, b, c),
    },
    "unary": {
        **{f"{name}(%p)": each(getattr(math, name), p)
           for name in ("exp", "log", "sqrt", "tanh", "erf")},
        "negative(%a)": each(operator.neg, a),
        "abs(%i)": each(abs, i),
        "sigmoid(%a)": each(lambda m: (1 + math.tanh(m / 2)) / 2, a),
        "copy(%a)": a,
        "nn.relu(%a)": each(lambda m: max(m, 0), a),
        "nn.leaky_relu(%a, alpha=0.1f)": each(lambda m: max(m, m / 10), a),
        "zeros_like(%i)": each(lambda m: 0, i),
        "ones_like(%a)": each(lambda m: 1, a),
        'cast(%a * 9f64, dtype="int16")': each(lambda m: int(m * 9), a, dtype=np.int16),
        "clip(%a, a_min=-0.5f, a_max=0.25f)": each(lambda m: sorted([m, -0.5, 0.25])[1], a),
        "clip(%i, a_min=0f, a_max=inff)": each(lambda m: max(m, 0), i),
    },
    "scalars": {
        "erf(0.5f)": np.float32(math.erf(0.5)),
        "nn.relu(-3)": np.int32(0),
        "where(True, 1f, 2f)": np.float32(1),
        "ones_like(2f) + copy(2f) + sum(3f) + mean(4f) + transpose(5f)": np.float32(15),
        "argmax(2f)": np.int32(0),
        "shape_of(1)": np.zeros(0, np.int32),
        "reshape(expand_dims(7, axis=0), newshape=[]) + take(%i, 9) + squeeze(1)": np.int32(14),
        "nn.dropout(2f).1": np.float32(1),
        "collapse_sum_like(%b, 1f64)": np.float64(sum(b)),
    },
    "reductions": {
        "sum(%i)": np.int32(6),
        "sum(%t, axis=[1], exclude=True)": table((3,), lambda n: math.fsum(t[:, n].flat)),
        "mean(%a, axis=[-1], keepdims=True)": table((2, 1), lambda m, _: sum(a[m]) / 3),
        "mean(%j - 2)": np.int32(-1),
        "max(%a, axis=[0])": table((3,), lambda n: max(a[:, n])),
        "min(%a)": np.float64(min(a.flat)),
        "argmax(%a)": np.int32(max(range(6), key=a.flat.__getitem__)),
        "argmax(%t, axis=[0, 2], keepdims=True)": table(
            (1, 3, 1), lambda _, n, __: max(range(8), key=t[:, n].flat.__getitem__), np.int32
        ),
        "collapse_sum_like(%t, zeros(shape=[3, 1], dtype=\"float64\"))": table(
            (3, 1), lambda n, _: math.fsum(t[:, n].flat)
        ),
    },
    "shapes": {
        'ones(shape=[2], dtype="bool")': np.array([True, True]),
        'full(3, shape=[2], dtype="float32")': np.array([3, 3], np.float32),
        "broadcast_to(%b, shape=[2, 3])": np.array([b, b]),
        'shape_of(%t, dtype="int64")': np.array([2, 3, 4]),
        "reshape(%t, newshape=[4, 0, -1])": t.reshape(4, 3, 2),
        "reshape(%t, newshape=[2, -2, 1])": t.reshape(2, 3, 4, 1),
        "reshape(%t, newshape=[-3, -4, -1, 2])": t.reshape(6, 2, 2),
        "nn.batch_flatten(%t)": t.reshape(2, 12),
        "transpose(%t, axes=[2, 0, -2])": table((4, 2, 3), lambda o, m, n: t[m, n, o]),
        "transpose(%a, axes=None)": table((3, 2), lambda n, m: a[m, n]),
        "expand_dims(%a, axis=-2, num_newaxis=2)": a.reshape(2, 1, 1, 3),
        "squeeze(reshape(%b, newshape=[1, 3, 1]))": b,
        "concatenate((%a, %a), axis=-1)": table((2, 6), lambda m, n: a[m, n % 3]),
        "stack((%b, %c), axis=1)": table((3, 2), lambda n, m: (b, c)[m][n]),
    },
    "indexing": {
        "split(%t, indices_or_sections=2, axis=2).1": t[:, :, 2:],
        "split(%i, indices_or_sections=[1, 4]).1": i[1:4],
        "strided_slice(%t, begin=[-1], end=[-9], strides=[-2], axes=[2])": t[:, :, [3, 1]],
        'strided_slice(%t, begin=[1, 1], end=[-1, 1], slice_mode="size")': t[1:, 1:2],
        "take(%a, %k)": table((2, 2), lambda m, n: a.flat[clamped(k[m, n], 6)]),
        'take(%a, %k, axis=1, mode="wrap")': table((2, 2, 2), lambda m, n, o: a[m, k[n, o] % 3]),
        "take(%t, %k, axis=2, batch_dims=1)": table(
            (2, 3, 2), lambda m, n, o: t[m, n, clamped(k[m, o], 4)]
        ),
        "nn.pad(%a, 7, pad_width=[[1, 0], [-1, 2]])": np.pad(
            a[:, 1:], [(1, 0), (0, 2)], constant_values=7
        ),
        **{f'nn.pad(%b, 0, pad_width=[[2, 1]], pad_mode="{mode}")': np.pad(b, (2, 1), mode)
           for mode in ("edge", "reflect")},
    },
    "layers": {
        "nn.dense(%a, %w, units=None)": table((2, 5), lambda m, n: sum(a[m] * w[n])),
        'nn.dense(%k, %k, out_dtype="int64")': table((2, 2), lambda m, n: sum(k[m] * k[n]), int),
        "nn.batch_matmul(%t, %s, transpose_b=True)": table(
            (2, 3, 5), lambda m, n, o: sum(t[m, n] * s[m, o])
        ),
        "nn.bias_add(%t, %b)": table(t.shape, lambda m, n, o: t[m, n, o] + b[n]),
        "nn.softmax(%a)": table(a.shape, softmax),
        "nn.log_softmax(%a)": np.log(table(a.shape, softmax)),
        "nn.batch_norm(%t, %b, %c, %b, %p, epsilon=0.5f).0": table(
            t.shape, lambda m, n, o: (t[m, n, o] - b[n]) / math.sqrt(p[n] + 0.5) * b[n] + c[n]
        ),
        "nn.layer_norm(%a, %b, %c, center=False)": table(
            a.shape, lambda m, n: (a[m, n] - a[m].mean()) / math.sqrt(a[m].var() + 1e-5) * b[n]
        ),
        "nn.dropout(%a, rate=0.9f).0": a,
    },
    "convolutions": {
        "nn.conv2d(%x, %g, strides=[2, 1], padding=[1, 0, 2, 1], dilation=[1, 2], groups=2)":
            convolved(x, g, (2, 1), (1, 0, 2, 1), (1, 2), 2),
        f'nn.conv2d({NHWC}, transpose(%f, axes=[2, 3, 1, 0]), padding=[1, 0], channels=6, '
        'kernel_size=[3, 2], data_layout="NHWC", kernel_layout="HWIO")':
            convolved(x, f, pad=(1, 0, 1, 0)).transpose(BACK),
        "nn.conv2d(%x, %d, groups=4, channels=8)": convolved(x, d.reshape(8, 1, 2, 2), groups=4),
    },
    "pools": {
        "nn.max_pool2d(%x, pool_size=[2, 2], padding=[1, 1], dilation=[2, 2])":
            pooled(lambda seen, _: max(seen), (6, 5), 2, 1, 1, 2),
        "nn.avg_pool2d(%x, pool_size=[3, 3], strides=[2, 2], padding=[1, 1])":
            pooled(lambda seen, _: sum(seen) / len(seen), (3, 3), 3, 2, 1),
        f'nn.avg_pool2d({NHWC}, pool_size=[3, 3], strides=[2, 2], padding=[1, 1], layout="NHWC", '
        'ceil_mode=True, count_include_pad=True)':
            pooled(lambda seen, n: sum(seen) / (len(seen) + n), (4, 3), 3, 2, 1).transpose(BACK),
        "nn.global_avg_pool2d(%x)": table((2, 4, 1, 1), lambda m, n, *_: x[m, n].sum() / 30),
    },
}
ONES = 'ones(shape=[{}], dtype="float64")'.format
FURTHER = {
    "elementary": {
        **{f"{name}(%p / 9f64)": each(getattr(math, name), p / 9) for name in
           ("sin", "cos", "tan", "sinh", "cosh", "asin", "acos", "atan", "asinh", "atanh", "log2",
            "log10")},
        "acosh(%p + 1f64)": each(math.acosh, p + 1),
        **{f"fast_{name}(%p)": each(getattr(math, name), p) for name in ("exp", "tanh", "erf")},
        **{f"{name}(%h)": each(getattr(math, name), h) for name in ("floor", "ceil", "trunc")},
        **{f"{name}(log(%h + 0.5f64))": np.array(flags + [name == "isfinite"] * 4) for name, flags
           in {"isnan": [True, False], "isinf": [False, True], "isfinite": [False, False]}.items()},
        "round(%h)": np.array([-3.0, -1, 0, 1, 2, 3]),
        "round(%i) + floor(%i) + sign(%i)": each(lambda m: 2 * m + (m > 0) - (m < 0), i),
        "rsqrt(%p)": each(lambda m: m**-0.5, p),
        "trunc_divide(%a, %b)": each(lambda m, n: int(m / n), a, b),
        "trunc_mod(%i, %j)": each(math.fmod, i, j),
        "logical_xor(%u, %v)": each(operator.ne, u, v),
        "bitwise_not(%i)": each(operator.invert, i),
        "bitwise_and(%i, %j)": each(operator.and_, i, j),
        "bitwise_or(%i, %j)": each(operator.or_, i, j),
        "bitwise_xor(%i, %j)": each(operator.xor, i, j),
        "left_shift(%i, 2) + right_shift(%i, 1)": each(lambda m: 4 * m + m // 2, i),
        "cast_like(%h, %i)": each(int, h, dtype=np.int32),
        "round(2.5f) + rsqrt(4f) + prod(2f) + full_like(1f, 3) + floor(0.5f)": np.float32(8.5),
    },
    "scans": {
        "prod(%a, axis=[0])": a[0] * a[1],
        "all(%u)": np.False_,
        "any(%u, keepdims=True)": np.array([True]),
        "argmin(%i)": np.int32(1),
        "argmin(%i, select_last_index=True)": np.int32(3),
        "argmax(%q, axis=[1], select_last_index=True)": np.int32([0, 1]),
        "variance(%a, mean(%a, axis=[1], keepdims=True), axis=[1], unbiased=True)":
            a.var(1, ddof=1),
        "cumsum(%q, exclusive=None)": np.int32([2, 2, 3, 4]),
        'cumsum(%u, axis=0, dtype="int64", exclusive=True)': np.array([0, 1, 2, 2]),
        "cumprod(%a, axis=-2, exclusive=True)": np.array([[1, 1, 1], a[0]]),
        "collapse_sum_to(%a, shape=[1, 3])": a[:1] + a[1:],
    },
    "like": {
        "full_like(%k, 2.5f)": np.full((2, 2), 2, np.int32),
        "broadcast_to_like(%b, %a)": np.array([b, b]),
        "reshape_like(%i, %a)": i.reshape(2, 3),
        "reshape_like(%t, %k, lhs_begin=-1, rhs_end=2)": t.reshape(2, 3, 2, 2),
        "slice_like(%t, %k)": t[:, :2],
        "slice_like(%w, %a, axes=[-2])": w[:2],
        "reshape(arange(0, 0, 1), newshape=[2, 0], allowzero=True)": np.zeros((2, 0), np.int32),
        'arange(1f, 2f, 0.25f, start=meta[relay.Constant][0], dtype="float32")':
            np.float32([1, 1.25, 1.5, 1.75]),
        "arange(max(%i), 0, -3)": np.int32([7, 4, 1]),
        "ndarray_size(%t)": np.int32(24),
        "tile(%b, reps=[2, 2])": table((2, 6), lambda m, n: b[n % 3]),
        "repeat(%a, repeats=2, axis=-1)": table((2, 6), lambda m, n: a[m, n // 2]),
        "reverse(%a, axis=1)": a[:, ::-1],
        'meshgrid((%b, %h), indexing="xy").0': table((6, 3), lambda m, n: b[n]),
        "meshgrid((%b, 2f64)).1": np.full((3, 1), 2.0),
        "trilu(%t, 1)": table(t.shape, lambda m, n, o: t[m, n, o] * (o > n)),
        "trilu(%a, 0, upper=False)": table(a.shape, lambda m, n: a[m, n] * (n <= m)),
        "nn.mirror_pad(%b, pad_width=[[3, 1]])": b[[2, 1, 0, 0, 1, 2, 2]],
    },
    "layouts": {
        'layout_transform(%x, src_layout="NCHW", dst_layout="NHWC")': x.transpose(BACK),
        'layout_transform(%x, src_layout="NCHW", dst_layout="NCHW2c")': table(
            (2, 2, 6, 5, 2), lambda m, n, o, r, e: x[m, 2 * n + e, o, r]
        ),
        'layout_transform(%t, src_layout="CN4c", dst_layout="N2cC")': table(
            (3, 2, 4), lambda n, e, o: t[(2 * o + e) // 4, n, (2 * o + e) % 4]
        ),
        "nn.depth_to_space(tile(%x, reps=[2, 1, 1]), block_size=2)": table(
            (2, 2, 12, 10), lambda m, n, o, r: x[m, (r % 2 * 2 + n) % 4, o // 2, r // 2]
        ),
        f'nn.depth_to_space({NHWC}, block_size=2, layout="NHWC", mode="CDR")': table(
            (2, 12, 10, 1), lambda m, o, r, _: x[m, o % 2 * 2 + r % 2, o // 2, r // 2]
        ),
        "nn.space_to_depth(%d, block_size=2)": table(
            (4, 8, 1, 1), lambda m, n, *_: d[m, n % 2, n // 4, n // 2 % 2]
        ),
    },
    "gathers": {
        "gather(%a, %q, axis=1)": table((2, 2), lambda m, n: a[m, q[m, n]]),
        "gather_nd(%w, %q)": np.array([w[2, 1], w[0, 1]]),
        "gather_nd(%t, %q, batch_dims=1)": np.array([t[0, 2, 1], t[1, 0, 1]]),
        "gather_nd(%t, take(%q, 1, axis=0))": t[1, 1],
        "adv_index((%w, %q, 1))": table((2, 2), lambda m, n: w[q[m, n], 1]),
        "scatter(%q, %q / 2, %k, axis=1)": np.int32([[-1, 2], [5, 1]]),
        "scatter_add(%k, %q / 2, %q)": np.int32([[3, 0], [2, 5]]),
        'scatter_elements(%k, %q / 2, %q, axis=1, reduction="max")': np.int32([[2, 2], [1, 5]]),
        "scatter_nd(%w, %q, take(%a, 0, axis=1))": changed(w, ((2, 1), a[0, 0]), ((0, 1), a[1, 0])),
        'scatter_nd(%w, ones(shape=[1, 2], dtype="int64"), %a, mode="mul")':
            changed(w, (1, w[1] * a[0] * a[1])),
        'one_hot(%k, 1f, -1f, depth=3, axis=1, dtype="float64")': table(
            (2, 3, 2), lambda m, n, o: 1 if k[m, o] == n else -1
        ),
        "argwhere(%k)": np.int32([[0, 0], [0, 1], [1, 1]]),
        "topk(%i, k=3).1": np.int32([0, 2, 5]),
        'topk(%a, k=1, axis=0, ret_type="values", is_ascend=True)': each(min, a[:1], a[1:]),
        'argsort(%i, dtype="int64")': np.array([1, 3, 4, 5, 0, 2]),
        "sort(%a, is_ascend=False)": np.array([sorted(row, reverse=True) for row in a]),
    },
    "normalisations": {
        "nn.matmul(%t, %a, transpose_a=True, transpose_b=True)": table(
            (2, 4, 2), lambda m, n, o: sum(t[m, :, n] * a[o])
        ),
        "nn.prelu(%a, %b)": each(lambda m, n: m if m > 0 else m * n, a, b),
        "nn.fast_softmax(%a)": table(a.shape, softmax),
        "nn.instance_norm(%t, %b, %c)": table(
            t.shape, lambda m, n, o: standard(t[m, n, o], t[m, n]) * b[n] + c[n]
        ),
        f"nn.group_norm(%f, {ONES(4)}, {ONES(4)}, num_groups=2)": table(
            f.shape, lambda m, n, *at: standard(f[m, n, *at], f[m, n // 2 * 2 :][:2]) + 1
        ),
        "nn.lrn(%s, size=3, alpha=0.6f)": table(s.shape, lambda m, n, o:
            s[m, n, o] / (2 + 0.2 * sum(s[m, max(n - 1, 0) : n + 2, o] ** 2)) ** 0.75
        ),
        "nn.l2_normalize(%a, eps=1e-9f, axis=[1])": table(
            a.shape, lambda m, n: a[m, n] / math.hypot(*a[m])
        ),
    },
    "other dimensions": {
        "nn.conv1d(%t, reshape(%a, newshape=[1, 3, 2]), strides=[2], padding=[1, 2])":
            convolved(t[:, :, None], a.reshape(1, 3, 1, 2), (1, 2), (0, 1, 0, 2))[:, :, 0],
        f'nn.conv3d(%y, {ONES("1, 2, 2, 2, 2")})': slid(y, 2, np.sum).sum(1, keepdims=True),
        "nn.conv1d_transpose(transpose(%t, axes=[1, 0, 2]), %s, strides=[2], padding=[1, 2])":
            sprayed(t.transpose(1, 0, 2), s, 2)[..., 1:-2],
        'nn.conv2d_transpose(%f, %d, strides=[3, 3], output_padding=[0, 1], out_layout="NHWC")':
            np.pad(sprayed(f, d, 3), [(0, 0)] * 3 + [(0, 1)]).transpose(BACK),
        'nn.conv3d_transpose(%y, %y, kernel_layout="OIDHW")': sprayed(y, y.swapaxes(0, 1), 1),
        "nn.max_pool1d(%t, pool_size=[2])": slid(t, 2, np.max),
        "nn.avg_pool1d(%t, pool_size=[3])": slid(t, 3, np.mean),
        "nn.max_pool3d(%y, pool_size=[2, 2, 2])": slid(y, 2, np.max),
        "nn.avg_pool3d(%y, pool_size=[2, 2, 2])": slid(y, 2, np.mean),
    },
    "resizing": {
        **{text: want for kind, combine in {"max": np.max, "avg": np.mean}.items()
           for text, want in {
               f"nn.adaptive_{kind}_pool1d(%t, output_size=[3])": slid(t, 2, combine),
               f"nn.adaptive_{kind}_pool2d(%f, output_size=[2, 1])": slid(f, 2, combine),
               f"nn.adaptive_{kind}_pool3d(%y, output_size=[2, 3, 1])": slid(y, 2, combine),
           }.items()},
        "nn.global_max_pool2d(%x)": table((2, 4, 1, 1), lambda m, n, *_: max(x[m, n].flat)),
        "image.resize1d(%t, size=[7], roi=[0f, 0f])":
            stretched(t, [7], lambda n, old, new: (n + 0.5) * old / new - 0.5),
        'image.resize1d(%t, size=[8], method="nearest_neighbor", '
        'coordinate_transformation_mode="asymmetric")': t[..., [0, 1, 1, 2, 2, 3, 3, 3]],
        # With this slope the spline is exact on a straight line, away from the ends.
        'strided_slice(image.resize1d(reshape(arange(0f, 4f, 1f), newshape=[1, 1, 4]), size=[8], '
        'method="cubic"), begin=[3], end=[5], axes=[2])': np.float32([[[1.25, 1.75]]]),
        'image.resize2d(%f, size=[2, 5], coordinate_transformation_mode="align_corners")':
            stretched(f, [2, 5], lambda n, old, new: n * (old - 1) / (new - 1)),
        'image.resize3d(%y, size=[1, 2, 4], coordinate_transformation_mode="pytorch_half_pixel")':
            stretched(y, [1, 2, 4], lambda n, old, new: (new > 1) * ((n + 0.5) * old / new - 0.5)),
        'nn.upsampling(%f, scale_h=2f, scale_w=1.5f, method="bilinear")':
            stretched(f, [6, 3], lambda n, old, new: n * old / new),
        'nn.upsampling3d(%y, scale_d=1f, scale_h=2f, scale_w=3f, '
        'coordinate_transformation_mode="asymmetric")': y.repeat(2, 3).repeat(3, 4),
    },
}
# fmt: on
CASES |= FURTHER


def spelled(array):
    return f"Tensor[({', '.join(map(str, array.shape))}), {array.dtype}]"


@cache
def module_of(group):
    """The declared result holds the checker's shapes to those of the definitions."""
    body = ", ".join(CASES[group])
    used = {name: INPUTS[name] for name in sorted(set(re.findall(r"%(\w)", body)))}
    parameters = ", ".join(f"%{name}: {spelled(value)}" for name, value in used.items())
    result = ", ".join(map(spelled, CASES[group].values()))
    return relay.loads(f"def @main({parameters}) -> ({result}) {{ ({body}) }}"), used


@pytest.mark.parametrize("group", [group for group in CASES if group not in FURTHER])
def test_values_shapes_and_dtypes(group, prepare):
    check_group(group, prepare)


@pytest.mark.parametrize("group", FURTHER)
def test_further_operators(group):
    check_group(group, lambda module: eval_function(module, "main"))


@pytest.mark.slow
@pytest.mark.parametrize("group", FURTHER)
def test_further_operators_as_machine_code(group):
    check_group(group, lambda module: module["main"])


def check_group(group, prepare):
    module, inputs = module_of(group)
    for (text, want), got in zip(CASES[group].items(), prepare(module)(**inputs), strict=True):
        assert (type(got), got.dtype, got.shape) == (type(want), want.dtype, want.shape), text
        tolerance = 1e-6 if want.dtype == np.float32 else 1e-11
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=1e-13, err_msg=text)


def test_every_operator_has_a_case():
    assert set(re.findall(r"([\w.]+)\(", " ".join(itertools.chain(*CASES.values())))) == {
        *OPERATORS
    }


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("%a + 1f64", "dtypes differ"),
        ("%a + transpose(%a)", r"\(2, 3\) and \(3, 2\) do not broadcast"),
        ("exp(1)", "needs floats"),
        ("reshape(%a, newshape=[4, -1])", "numbers of elements differ"),
        ("reshape(%a)", "needs the attribute `newshape`"),
        ("sum(%a, axis=[2])", "axis 2 is out of range"),
        ("sum(%a, axes=[0])", "no attribute `axes`"),
        ('sum(%a, axis="0")', "must be a list of integers"),
        ("nn.dense(%a, transpose(%a))", "inner extents differ"),
        ("gather(%a, %a, axis=0)", "needs integers"),
        ("topk(%a, k=4)", "more than the 3 elements"),
        ("arange(0, 1, 0)", "the step is 0"),
        ('layout_transform(%a, src_layout="NC", dst_layout="NC2c")', "3 does not divide"),
        ('layout_transform(%a, src_layout="NC", dst_layout="NH")', "different axes"),
        ('scatter_elements(%a, %a, %a, reduction="mean")', '`reduction` cannot be "mean"'),
        (
            "image.resize1d(expand_dims(%a, axis=0), size=[2], "
            'coordinate_transformation_mode="tf_crop_and_resize")',
            '`coordinate_transformation_mode` cannot be "tf_crop_and_resize"',
        ),
        ("add(%a)", "takes 2 operands"),
        ("concatenate(%a)", "must be a tuple"),
        ("split(%a, indices_or_sections=2, axis=1)", "does not divide"),
    ],
)
def test_misuse_is_refused_at_load(body, cause):
    with pytest.raises(CompileError, match=cause):
        relay.loads(f"def @main(%a: Tensor[(2, 3), float32]) {{ {body} }}")


def test_run_time_errors_name_their_place(prepare):
    module = relay.loads(
        "def @main(%a: Tensor[(?), int32], %b: Tensor[(?), int32]) {\n %a / %b }", name="m.rly"
    )
    run = prepare(module)
    with pytest.raises(ZeroDivisionError) as caught:
        run(i, i)
    assert "m.rly:2:5" in caught.value.__notes__[0]
    with pytest.raises(ValueError, match="broadcast"):
        run(j, j[:2])


@pytest.mark.slow
def test_operators_compile_one_by_one_for_a_target():
    module, inputs = module_of("reductions")
    results = eval_function(module, "main", letrec.Target())(**inputs)
    for got, want in zip(results, CASES["reductions"].values(), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-11, strict=True)
