"""The table that the harness runs: a case to a line, on the inputs that `inputs` names.

`# not` lists the variants, dtypes and checks that do not apply. Those are where letrec refuses,
where the docs list a difference, or where NumPy's answer is an accident: which of two errors comes
first, how a sum of infinities is grouped, or SciPy's own rounding in `expm` of a large matrix.
"""

# ruff: noqa: E501
from library.harness import Case

_TABLE = """
# Dtypes
np.dtype(float) == v.dtype, np.promote_types(v.dtype, np.int8) == np.float32, x.dtype == float  # not gradient
np.result_type(v, 1.0) == np.float32, np.result_type(np.int8, v.dtype) == v.dtype, v.itemsize  # not gradient
np.can_cast(v.dtype, np.float32), np.issubdtype(v.dtype, np.floating), np.isdtype(v.dtype, "bool")  # not gradient
np.isscalar(x), np.isscalar(z), np.isscalar(f), np.finfo(np.float32).eps, np.iinfo(np.int16).min  # not gradient
np.float32(x), np.float64(k), np.int64(f), np.int32(k), np.int16(k), np.int8(bits), np.bool_(x)  # not gradient
np.float16(x).astype(float), v.astype(np.float16)[::-1].astype(np.float32)  # not gradient
np.uint8(k), np.uint16(k), np.uint32(bits), np.uint64(k)  # not gradient
np.int8(k * 100)  # raises  # not gradient

# Making arrays
np.ndarray((k, 0), int), np.emath.sqrt(v - 1), np.emath.sqrt(v - 1j), v * 1j < v[::-1] * 1j
t = v * 2; t[:1] = 0; t.shape = (1, -1); t
np.zeros(k), np.ones((k, 3), int), np.empty((0, k)), np.zeros([k, 1], bool), np.ones(())
np.zeros(-k)  # raises
np.full((2, k), x), np.full(k, 7), np.full((2, 5), v), np.full(k, f, int)
np.zeros_like(m), np.ones_like(v, int), np.empty_like(m).shape, np.full_like(m, 2.5), np.ones_like(m, shape=k)
np.array([x, f, k]), np.array([[1, 2], [k, 4]]), np.array([v, w]), np.array(range(k)), np.array([])
np.array([[x, 1], [True, f]], np.float64), np.array((True, False)), np.array(x), np.array(m)
np.array([a * 2 for a in v]), np.array([row for row in m])
np.array([v, u])  # raises
np.asarray(m), np.asarray(m, float), np.asanyarray([x]), np.array(m, copy=None), np.asarray(v, copy=True)
np.copy(m), m.copy(), x.copy(), m.astype(float), np.astype(v, bool), x.astype(float), m.astype(float, copy=False)
z.item(), x.item(), v[:1].item(), m.tolist(), x.tolist(), z.tolist()
np.fromiter((a * a for a in v), float), np.fromiter(range(9), int, k)
np.arange(k), np.arange(1, 9, k), np.arange(5, k, -1), np.arange(0, 3, f), np.arange(k, dtype=float), np.arange(k, 0)
np.arange(k, step=f), np.arange(0, 5, 1.5, int), np.arange(np.float32(3))
np.linspace(0, 1, k), np.linspace(f, 3, 4, False), np.linspace(0, 9, 4, dtype=int), np.linspace(1, 2, k - 1), np.linspace(1, 2, 0)
np.logspace(0, f, 3), np.logspace(1, 3, 3, base=k)
np.meshgrid(v, u), np.meshgrid(v, u, e, indexing="ij"), np.meshgrid(v, u, sparse=True), np.meshgrid(v, u, copy=False)[0] * 1
np.indices((k, 3)), np.geomspace(f, 1000, 4), np.geomspace(-1, -k, 3, False), np.arange(start=1, stop=k)
[at for at in np.ndindex(k, 2)], [a * row for (row, _), a in np.ndenumerate(m)]
np.eye(k), np.eye(3, k, -1, int), np.eye(k, 4, 1), np.identity(k, bool), np.tri(3, k), np.tri(k, k=-1, dtype=int)
np.vander(v), np.vander(v, 3, True)
np.linspace(v, w, 3), np.linspace(x, 4, 3, retstep=True), np.linspace(v, 1, 4, axis=1)

np.zeros((k, 3), order="F").ravel(), np.array(m, order="F").T.ravel(), np.ones_like(m, order="C"), np.array(v, ndmin=3), m.copy("F")
np.asfortranarray(m.T), np.asfortranarray(m), np.asarray(m, order="C"), np.asarray(m.T, order="K"), m.view(), np.from_dlpack(v)
m.item(5), m.item(1, -1), m.item((k, 0)), m.nbytes, x.itemsize, np.iterable(v), np.iterable(z), np.iterable(k), np.iterable([k])
np.fromfunction(lambda r, c: r * x + c, (k, 3)), np.indices((k, 3), float, True), np.logspace(0, 2, 3, dtype=int)
np.r_[x, v, 1:3, [k, 4]], np.r_[0:f:3j], np.r_[m, n], np.r_[0, v], np.c_[v, w], np.c_[m, e, 0:3]
np.mgrid[0:k, 1:2:0.5], np.mgrid[0:f:3j], np.ogrid[:k, -1:1:3j], m[np.s_[1:, ::k]], v[np.index_exp[1]]
np.hanning(5), np.hamming(k), np.blackman(6), np.bartlett(k - 1), np.hanning(0), np.kaiser(5, x), np.i0(m)  # not nonfinite

# Shapes and joining
m.reshape(k, -1, order="F"), np.reshape(m.T, 12, "F"), m.ravel("F"), m.flatten("F"), np.reshape(m, -1, copy=True), x.ravel(), x.flatten()
m.T.reshape(-1, copy=False)  # raises
np.rot90(m), np.rot90(t, k, (2, 1)), np.rot90(m, -1), np.rot90(m, 4), np.may_share_memory(m, m[1:]), np.may_share_memory(v, w)
np.block([[sq, m], [e, u]]), np.block([v, x, 1]), np.block(v), np.dsplit(t, k), np.resize(m, (5, 3)), np.hstack([v, bits], dtype=float)
np.insert(v, [3, 0, -2], x), np.insert(m, [1, 1], [8, 9], 1), np.insert(v, [1], [8, 9])
np.diagflat(m[:2, :2], 1), np.diag_indices_from(sq), np.tril_indices_from(m), np.triu_indices_from(m, 1)
np.shape(m), np.shape(x), x.shape, m.shape, np.ndim([v]), x.ndim, m.ndim, np.size(m, 1), m.size, x.size, m.__len__()
m.T, x.T, np.transpose(t, (1, 2, 0)), t.transpose(2, 0, 1), t.transpose(), m.transpose([1, 0]), np.moveaxis(t, 0, -1)
np.swapaxes(t, 0, 1), t.swapaxes(-1, 0), t.mT, np.matrix_transpose(m), np.linalg.matrix_transpose(t)
np.reshape(m, (2, -1)), m.reshape(4, 3), m.reshape([2, 6]), m.T.reshape(-1), x.reshape(1, 1)
m.reshape(5, -1)  # raises
m.flatten(), m.ravel(), np.ravel(m.T), np.ravel(x), np.ascontiguousarray(m), np.ascontiguousarray(z)
np.expand_dims(m, -1), np.expand_dims(v, (0, 2)), np.squeeze(m[:1]), m[:, None].squeeze(1), x.squeeze()
np.squeeze(m, 0)  # raises
np.atleast_1d(x), np.atleast_2d(v), np.atleast_3d(v), np.atleast_3d(m), np.atleast_2d(z), np.atleast_1d(x, v)
np.flip(m), np.flip(t, (0, 2)), np.flipud(m), np.fliplr(m), np.flip(z)
np.broadcast_shapes(m.shape, (2, 1, 1), 4), np.broadcast_shapes()
np.concatenate([v, u]), np.concatenate((m, n), axis=-1), np.concatenate([m, v], None), np.concatenate([v, [1, k]])
np.concatenate([row for row in m]), np.concatenate(t, 1), np.concatenate((bits, b), dtype=float)
np.concatenate([m, sq])  # raises
np.stack([v, w]), np.stack((m, n), -1), np.stack([x, f]), np.stack([a * v for a in e])
np.vstack([m, u]), np.hstack([v, x]), np.hstack((m, sq)), np.dstack([m, n]), np.column_stack([e, m])
np.append(v, x), np.append(m, n, 0), np.append(m, [1, 2])
np.split(u, 2), np.split(m, [1, 3], axis=1), np.hsplit(m, k), np.vsplit(m, 3)
np.array_split(v, 3), np.array_split(v, [4, 1, -1]), np.unstack(m, axis=1)
np.tile(v, k), np.tile(m, (2, 1, k)), np.tile(m, 2), np.tile(x, 3)
np.repeat(m, k), m.repeat(k, axis=1), np.repeat(x, 3)
np.repeat(e, [2, 0, 1]), np.repeat(m, np.array([1, 0, 2]), 0)
np.repeat(v, -k)  # raises
np.roll(v, k), np.roll(m, -5), np.roll(m, 1, axis=1), np.roll(t, (1, -k), (0, 2))
np.pad(v, k), np.pad(m, ((1, 0), (0, k)), constant_values=x), np.pad(m, (1, 2), constant_values=(3, 4))
np.pad(v, (7, 1), "edge"), np.pad(e, (k, 7), mode="wrap")
np.pad(e, (7, k), "reflect"), np.pad(m, 4, "symmetric")
np.delete(v, k), np.delete(m, [0, -1], 1), np.delete(v, slice(1, 3))
np.insert(v, k, x), np.insert(m, -1, e, axis=1), np.insert(v, 0, [1, 2])
np.tril(m), np.triu(m, 1), np.tril(t, -1), np.triu(v)
np.tril_indices(3), np.triu_indices(3, 1, 4), np.diag_indices(k)
np.trace(m), m.trace(1), np.trace(t, 0, 1, 2), np.linalg.trace(t, offset=-1), np.diag(v), np.diag(e, -k)
np.fill_diagonal(m, x); np.fill_diagonal(sq, [1, 2]); m, sq

# Axes that only the run knows
sum(np.roll(m, 1, a) * np.cumsum(m, -1 - a) for a in range(m.ndim)), [np.stack((v, w), a).sum(a) for a in range(-2, 2)], np.concatenate([m, n], i[1])
np.sum(m, i[0])  # raises
np.transpose(t, (i[0], i[1], 1)), np.moveaxis(t, i[1], i[2]), np.moveaxis(t, (0, i[0]), (1, 0)), t.swapaxes(i[1], -1), np.tensordot(m, t, ([1], [i[0]]))
t.transpose(i[0], i[2], 0)  # raises

# `out` of another dtype is refused
np.sum(m, 0, out=u); np.cumsum(v, out=w); u, w  # not bool uint8

# Lists whose length is only known at run time. An empty one is a vector of floats.
rows = [row for row in m]; np.sort(rows), np.sum(rows, -1), np.shape(rows), np.transpose(rows)
found = [at for at, a in enumerate(v) if a > 1]; v[found], np.take(w, found), np.cumsum(found), np.dot(found, found)
found = [1 if a > 1 else 0 for a in v]; np.add.at(w, found, v); np.unique(found), np.bincount(found), np.concatenate([found, found]), w
np.array([[a, 1] for a in v]), np.array([list(row) for row in m]), np.hstack([a for a in v] + [1.0])
np.array([a if a > 0 else 0 for a in v.tolist()]), np.mean(range(k)), np.max([1, k, f])

# Views that are read-only
np.broadcast_to(u, (k, 4)), np.broadcast_to(x, 3), np.broadcast_to(m, m.shape), np.broadcast_to(m[:, :1], (2, 3, 5))
np.broadcast_arrays(m, u, x)  # not views
np.diagonal(m), m.diagonal(-1), np.diagonal(m.T, k), np.diag(m, 5), np.linalg.diagonal(t), np.diagonal(t, 1, 2, 0)
stride_tricks.sliding_window_view(v, k), stride_tricks.sliding_window_view(m, (2, 3))[::2], stride_tricks.sliding_window_view(t, (2, 2), (-1, 2))
np.lib.array_utils.normalize_axis_index(-1, m.ndim), np.lib.array_utils.normalize_axis_tuple((0, -1), 3)
stride_tricks.sliding_window_view(v, 3) @ e, np.broadcast_to(e, (k, 3)) @ m, np.broadcast_to(u, (3, 4)).reshape(-1)
a = m * 2; wide = np.broadcast_to(a, (k, 3, 4)); d = np.diagonal(a[::2, ::-1]); a[0] = u; wide * 1, d * 1
a = v * 2; np.broadcast_to(a, 5), a, np.broadcast_to(a, (k, 5))[0]
np.diagonal(m * 2)[1:][0] = 1; m  # raises
np.einsum("ii->i", sq)[1:] = x; sq  # not empty

# Ufuncs and their like
np.add(v, w), np.subtract(m, u), np.multiply(v, k), np.divide(v, w), np.negative(v), np.positive(v)
np.floor_divide(v, w), np.remainder(v, w), np.divmod(v, f), divmod(v, k), v.__divmod__(3)
np.power(p, v), np.power(v, 3), np.float_power(p, k), np.square(v), np.sqrt(p), np.cbrt(v)
np.absolute(v), np.fabs(v), np.maximum(v, w), np.minimum(v, 0), np.fmax(v, w), np.fmin(v, w)
np.sign(v), np.floor(v), np.ceil(v), np.trunc(v)
np.rint(v), np.heaviside(v, f), np.nextafter(v, w)
np.equal(v, w), np.not_equal(v, 1), np.less(v, w), np.less_equal(v, f), np.greater(v, k), np.greater_equal(v, -300)
np.bitwise_and(bits, 6), np.bitwise_or(bits, b), np.bitwise_xor(b, True), np.invert(bits), np.invert(b)
np.left_shift(bits, k), np.right_shift(bits, k), np.left_shift(1, bits), np.right_shift(bits, 70)
np.logical_and(v, w), np.logical_or(v, b), np.logical_xor(v, 0), np.logical_not(v)
np.isnan(v), np.isinf(v), np.isfinite(v), np.isposinf(v), np.isneginf(v), np.isfinite(f)
np.exp(v), np.expm1(v), np.exp2(v), np.log(p), np.log1p(p), np.log2(p), np.log10(p)
np.sin(v), np.cos(v), np.tan(v), np.arcsin(p), np.arccos(p), np.arctan(v), np.arctan2(v, w), np.hypot(v, w)
np.sinh(v), np.cosh(v), np.tanh(v), np.arcsinh(v), np.arccosh(1 + p), np.arctanh(p)
np.radians(v), np.deg2rad(x), np.degrees(v), np.rad2deg([1, k]), np.sinc(v), np.sinc(v / 1e3)
np.logaddexp(v, w), np.logaddexp(v, v), np.logaddexp2(v, f), np.signbit(v), np.copysign(v, w)
np.real(v), np.imag(v), v.real, v.imag, x.real, x.imag, np.conjugate(v), v.conj(), v.conjugate(), np.imag(f)
np.where(v > 0, v, w), np.where(mask, u, 0), np.where(x > 0, 1, f), np.where(m), np.where(v, k, 0)
np.clip(v, -1, f), np.clip(v, None, w), v.clip(min=0), np.clip(m, max=300), x.clip(0, 1), np.clip(f, 0, 1)
np.nan_to_num(v), np.nan_to_num(v, nan=f, posinf=9)
np.isclose(v, w, 0.9), np.isclose(v, v), np.isclose(v, v, equal_nan=True), np.allclose(v, v + 1e-9), np.isclose(f, 0.7)
np.array_equal(v, v), np.array_equal(v, m), np.array_equal(v, v, True), np.array_equal([1, 2], [1, k])
r = np.add(v, w, out=w); np.square(r, v); np.exp(x, out=(u,)); r, v, u
np.add(m, 1, out=u)  # raises
np.multiply(v[:-1], v[1:], out=v[1:]); np.clip(w, 0, 1, out=w); v, w
np.add.reduce(m), np.multiply.reduce(m, 1), np.maximum.reduce(m, None), np.logical_or.reduce(m, keepdims=True)
np.subtract.reduce(m, 1), np.logaddexp.reduce(v)
np.add.accumulate(m), np.maximum.accumulate(m, 1), np.subtract.outer(v, m), np.add.outer(x, v)
np.add.at(v, i, i * x); np.maximum.at(m, (j, 1), x); v, m
np.multiply.at(m, k, u); np.add.at(v, slice(3), 1); m, v
np.fmod(v, w), np.reciprocal(v)  # not int64 uint8 bool
np.round(v), np.around(v * 100, -1), v.round(k), x.round(1), np.round(bits, -1), np.round(f)  # not bool second

np.add(v, w, where=b, out=p), np.exp(v, out=w, where=v > 0), np.square(m, where=b[1:], out=n), np.add(v, 1, where=True)
np.multiply(bits, k, dtype=float), np.add(v, w, dtype=np.float64), np.square(b, dtype=int), np.round(v, 1, w)
np.ldexp(v, bits), np.frexp(v), np.frexp(v * 1e-30), np.modf(v), np.fix(v)  # not int64 uint8 bool
np.spacing(v) * 1e6  # not gradient
np.gcd(bits, 18), np.lcm(bits, k), np.gcd.reduce(bits * 6), np.fmod(bits, -5), np.reciprocal(bits | 1), np.bitwise_count(bits)
np.nan_to_num(v, copy=False), np.array_equiv(m, m[:1]), np.array_equiv(v, u), np.array_equiv(v, v[None])
np.select([v > 1, v < -1], [w, f], x), np.select([b], [1]), np.select([c > 0 for c in (v, w)], [a * 2 for a in (v, w)])
np.piecewise(v, [v < 0, v > 2], [lambda a: a * a, 1, np.negative]), np.piecewise(x, [x < 0], [lambda a: a * 3])
np.choose(i % 2, [u, x]), np.choose(bits, [v, w, p], mode="clip"), j.choose(e)  # not empty hollow
np.add.reduceat(v, [0, 3, 1]), np.maximum.reduceat(m, j[0], 1), np.maximum.reduce(v, initial=1), np.multiply.reduce(m, initial=x)

with np.errstate(divide="ignore"): r = 1 / v; r
old = np.seterr(divide="ignore"); r = 1 / v; np.seterr(**old); (r, np.geterr() == old)

# Operators and promotion
v + w, v * 2, f * v, v / w, 1 / v, v // 2, v % f, abs(v), v + [1, 2, 3, 4, 5], z + z, x * z, m + u, e[:, None] * u
v - w, -v, +v, k - v
p ** 2.0, p ** 0.5, p ** f, 2.0 ** v, p ** -1.0, x ** 3
v + u  # raises
bits ** k, 2 ** abs(bits), bits // 0, bits % 0, bits / 0, bits * 2 ** 62, b + b, b * b, ~b, b & (bits > 1), bits << 1
bits ** -k  # raises
v + np.float32(1), v + np.float64(1), v + bits, v + b, v + True, x + f, x * k, v + np.int8(1), z + np.float32(1)
bits.astype(np.int8) + k * 100  # raises
bits.astype(np.uint64) < bits, bits.astype(np.uint8) == -7, bits.astype(np.uint64) + bits
v == w, v != 1, v < f, 0 >= v, x in v, bool(z), float(z), bool(v[:1])
bool(v)  # raises
v += w; m *= u; z *= x; v, m, z
v /= 2; w **= 2; u -= 1; e //= f; v, w, u, e
v[1:] += v[:-1]; sq += sq.T; m *= m[0]; w += w[::-1]; v, sq, m, w
u += m; u  # raises
row = m[0]; row += u; sq @= sq; m, sq

# Indexing
m[1], m[-1, k], m[:, 1], m[::-1, 1::k], m[None, ..., 0], t[..., None, 1:], z[()], z[...], m[0, 0, ...], v.__getitem__(0)
v[-9:9], v[4:1], v[::-k], v[k:-9:-1], v[np.int8(1) :], v[np.array(1)]
v[k + 3]  # raises
v[:: k - 2]  # raises
v[i], v[[1, 1]], v[j], v[[]], m[i]
m[:, i], m[j, 1:], t[..., j]
m[i, i], m[j, k], m[i[:, None], i]
t[1, :, i], t[:, j, j], t[None, [0, 1], ..., [1, 2]]
v[i + 3]  # raises
m[i, j]  # raises
v[b], m[mask], m[m > 0], t[:, mask]
m[:, b[1:]], m[b[:3], 1], v[[True, False, True, False, True]]
u[b]  # raises
v[0] = x; m[1] = u; m[:, 0] = 7; m[2, 1:3] = [1, 2]; z[...] = 3; w.__setitem__(-1, 1); v, m, z, w
v[1:] = v[:-1]; sq[:] = sq.T; m[0] = u[None]; w[::-1] = w; v, sq, m, w
m[0] = v; m  # raises
bits[0] = i[:1]; bits  # raises
v[:] = [[1, 2, 3, 4, 5]]; v  # raises
bits[0] = x; bits[1:] = f * 9; b[1] = x; bits, b
small = bits.astype(np.int8); small[0] = np.int64(300); small  # raises
v[i] = u; m[:, [0, 2]] = x; v, m
m[j, j] = [5, 6]; v[[1, 2]] = v[:2]; m, v
t[0, :, i] = m.T; t
v[i] += u; v
v[b] = 0; m[m > 0] = x; w[b] = e; v, m, w
m[mask] *= 2; m
bits[bits % 5] = 0; b[b] = False; bits, b
v.fill(x); np.copyto(m, u); v, m
np.take(m, i), m.take(j, axis=1), np.take(m, k, 0), np.take(v, 1), np.take(v, b)  # not hollow
np.take_along_axis(m, j[:1], 1), np.take_along_axis(m, i, None)
np.put_along_axis(m, j[:1], x, 1); m
np.nonzero(m), v.nonzero(), np.flatnonzero(m), np.argwhere(m), np.argwhere(x)
np.unravel_index(7, (3, 4)), np.unravel_index(j, (k, k)), m[np.ix_([0, 2], b[1:])]

np.compress(b, v), m.compress([0, 1, 1], 1), np.extract(mask, m), np.trim_zeros(v * ~b), np.trim_zeros(bits * ~b, "b"), np.trim_zeros(v * b, "BF"), np.trim_zeros(v * ~b, "Fb")
np.take(v, bits, mode="wrap"), np.take(m, bits, 1, mode="clip"), np.ravel_multi_index((j, j[0]), (3, 4))  # not empty hollow
np.put(m, i, v); w.put(7, x, mode="wrap"); np.place(n, mask, [x, 1]); np.putmask(p, b, u); np.copyto(v, x, where=b); m, w, n, p, v  # not empty hollow single
m.flat[5], m.T.flat[-1], m.flat[1:7:k], m.flat[j], len(m.flat), np.sum(m.flat), [a * 2 for a in m.T.flat]
sq.flat[::4] += x; m.T.flat[1] = 0; n.flat = e; sq, m, n

# Reductions, statistics and sorting
np.sum(m, 0, where=mask, initial=x), np.prod(m, 1, initial=2, where=b[1:]), np.max(m, 1, where=mask, initial=-9), np.any(m, where=mask), np.all(m > 0, 0, where=mask)
np.mean(m, where=mask), np.var(m, where=mask, ddof=1), np.std(t, (0, 2), None, None, 1, True), np.average(m, 1, u, True), np.average(v, returned=True)
np.nanprod(m, 0), np.nancumsum(m), np.nancumprod(m, 1), np.nanmedian(m, 1), np.nanmedian(v)
np.nanargmax(m, 1), np.nanargmin(v)
np.nanquantile(m, [0.2, f], 1), np.nanpercentile(v, 40)  # not bool empty hollow
np.quantile(m, f, method="lower"), np.quantile(v, [0.3, 0.625], method="nearest"), np.percentile(v, 30, method="midpoint"), np.quantile(v, f, method="higher")  # not bool
np.quantile(v, [0.05, f, 1.0], method="hazen"), np.quantile(m, 0.4, 1, method="median_unbiased"), np.quantile(v, 0.4, method="inverted_cdf")  # not bool nonfinite empty hollow
np.cov(m, aweights=p[1:]), np.cov(v, w, fweights=abs(bits), aweights=p)  # not nonfinite bool int64 uint8 empty hollow single
np.histogram2d(v / 1, w / 1, (2, 3)), np.histogram2d(v, w, [-9, 0, 9], weights=p, density=True), np.histogram_bin_edges(v / 1, k)  # not nonfinite empty hollow
np.partition(v, k)[k], v[np.argpartition(v, -1)[-1]], np.sort(np.partition(m, 1, 0)[:2], 0), m.argpartition(0).shape, np.sort_complex(v), np.sort(cv), np.argsort(cm)  # not single
v.partition(0); v[1:].sort(); np.searchsorted(w, x, sorter=np.argsort(w))  # not empty hollow
np.unique(m > 0, True, True, True, 1), np.unique(m[i], axis=0)  # not nonfinite
np.union1d(v, v[1:]), np.intersect1d(m, m[1]), np.setdiff1d(v, v[:2]), np.setxor1d(bits, i), np.setdiff1d(bits, [0], True)
np.sum(m), m.sum(0), np.sum(t, (0, 2), keepdims=True), x.sum(), np.sum([x, f]), np.sum(m, ()), np.sum(z), m.sum(dtype=float)
np.max(m), m.max(1), np.amax(t, (0, 1)), x.max(), np.min(m, 0, keepdims=True), np.amin(v), m.min(), x.min()
np.max(m, 0, initial=0), np.min(v, initial=1)
np.prod(m), m.prod(0), np.prod(t, (0, 2), keepdims=True), x.prod(), np.prod(m.shape)
np.any(m), m.any(0), x.any(), np.all(m, 1, keepdims=True), m.all(), x.all(), np.count_nonzero(m), np.count_nonzero(m, 0)
np.mean(m), m.mean(-1), np.mean(t, (0, 1), keepdims=True), x.mean(), np.mean(bits, dtype=np.float32)
np.var(m), m.var(0, ddof=1), np.std(v), m.std(1, keepdims=True), np.var(v, correction=1)
np.argmax(m), m.argmax(0), np.argmin(t, 1, keepdims=True), v.argmin(), np.argmax(m, keepdims=True)
np.cumsum(m), m.cumsum(0), np.cumprod(m, 1), v.cumprod(), np.cumsum(x)
np.cumulative_sum(m, axis=1, include_initial=True), np.cumulative_prod(v)
np.ptp(m, 0), np.average(m), np.average(m, 1, u), np.average(v, weights=p)
np.nansum(m, 0), np.nanmean(m, 1), np.nanmax(m), np.nanmin(m, 0), np.nanvar(m, 0, ddof=1), np.nanstd(v)
np.histogram(v, 3, (-4, 4)), np.histogram(m, [-1, 0, 5], weights=n)  # not bool nonfinite
np.histogram(v / 1, 3, density=True), np.lexsort((v, w > 0))
np.apply_along_axis(np.sum, 0, m), np.apply_along_axis(lambda a, c: np.outer(a, a) * c, 1, t, f)
np.vectorize(lambda a, c: a * c if a > 0 else -a)(m, u), vectorized(v, x), np.vectorize(abs, otypes="f")(k)  # not bool
x.argmax(), x.argmin(), x.cumsum(), x.std(), x.var(), x.transpose(), x.__getitem__(None), np.hypot(*v[:2]), np.logaddexp(*m[:2])  # not empty hollow single
np.median(v), np.median(m, 1), np.median(t, 0, keepdims=True)
np.cov(m), np.cov(v), np.cov(v, w, ddof=0), np.cov(m, rowvar=False, bias=True)  # not complex-empty
np.corrcoef(m), np.corrcoef(v, w)  # not complex-empty
np.bincount(abs(bits)), np.bincount(abs(i), u, 5), np.bincount(b)
np.bincount(bits)  # raises
np.sort(v), np.sort(m, 0), np.sort(m, None)
np.argsort(v, kind="stable"), m.argsort(0, stable=True)
m.sort(); m
np.searchsorted(np.sort(v), w), np.sort(v).searchsorted(v, side="right"), np.searchsorted([1, 2, 3], x)
np.digitize(m, [-1, 0, 1]), np.digitize(v, [2, 1, 0], right=True), np.isin(m, m[1:]), np.isin(x, [1, 2], invert=True)
np.unique(m), np.unique(j, True, True, True), np.unique(v, return_counts=True)
np.unique_all(i), np.unique_counts(bits), np.unique_inverse(j), np.sort(np.unique_values(i))
np.quantile(v, f), np.quantile(m, [0.1, 1.0], 1, keepdims=True)  # not bool
np.percentile(m, 30, axis=0)  # not bool

# Products
m @ u, e @ m, v @ w, sq @ m, np.matmul(m, n.T), np.linalg.matmul(e, sq), m.__matmul__(u), m.__rmatmul__([1, 2, 3])
sqs @ t, t @ u, e @ t, sq @ t[None], sqs[:1] @ t
m @ n  # raises
np.linalg.multi_dot([e, sq, m, u]), np.linalg.multi_dot([sq, m, u])
np.dot(v, w), m.dot(u), np.dot(x, m), np.dot(f, k), np.dot(sq, t), np.dot(e, t)
np.matmul(sq, m, out=n); np.dot(sq, e, e.copy()); n
np.vdot(m, n), np.inner(m, n), np.inner(v, w), np.vecdot(m, u), np.linalg.vecdot(m, n, axis=0)
np.outer(v, m), np.linalg.outer(v, u), np.kron(m, sq), np.kron(v, m), np.kron(x, k)
np.cross(e, sq[0]), np.cross(sq, e), np.linalg.cross(m, n, axis=0)
np.tensordot(t, m), np.tensordot(m, t, ([0], [1])), np.tensordot(v, u, 0), np.linalg.tensordot(v, w, axes=1)
np.einsum("ij,kj->ik", m, n), np.einsum("ij,j", m, u), np.einsum("i,i", v, w), np.einsum("i,j->ji", v, u)
np.einsum("bij,bjk->kbi", sqs, t), np.einsum("...j,...j->...", t, m), np.einsum("ij,jk", m[:, :1], sq)
np.einsum("ij,jk,k->i", sq, m, u), np.einsum("bij,kj->bik", t, m), np.einsum("bij,ij", t, m)  # not nonfinite
np.einsum("ii", sq), np.einsum("ij->", m), np.einsum("ji", m), np.einsum("ii->", sq)
np.einsum("i,ij,j->", e, m, u), np.einsum("bii,->b", sqs, x), np.einsum("ij,kl->i", m, n)  # not nonfinite

np.matvec(t, u), np.vecmat(ce, t), np.einsum("ij->ji", sq, out=pd)

# Numerical analysis
np.gradient(m, f, edge_order=2), np.gradient(v, up, edge_order=2)  # not bool uint8 empty hollow nonfinite
np.ediff1d(m), np.ediff1d(v, x, [1, 2]), np.unwrap(v * 3.0), np.unwrap(m, axis=0, period=f)  # not bool
np.interp(v, [5, 1, 2], e, period=f * 6), np.interp(p, [0, 1, 2], ce)  # not nonfinite
np.polyder(v), np.polyder(v, k), np.polyint(v), np.polyint(e, 2, [1, 2]), np.polyadd(v, e), np.polysub(e, v), np.polymul(v, [0, 1, x])  # not bool
np.polydiv(v, e), np.poly(v), np.poly(ce), np.poly([cx, cx.conjugate()])[1:].real  # not nonfinite bool
np.roots(v), np.roots([0, 1, -3, k, 0]), np.roots(ce)  # not nonfinite
q = np.poly1d(e); q(v), q.deriv()(x), q.integ().coeffs, q.order  # not bool
np.gradient(v), np.gradient(m, f), np.gradient(m, axis=1)  # not bool empty hollow
np.gradient(v, up)  # not bool empty hollow single
np.diff(v), np.diff(m, axis=0), np.diff(v, k), np.diff(m, prepend=0, append=n), np.diff(v, 0)
np.trapezoid(v), np.trapezoid(v, up), np.trapezoid(m, dx=f, axis=0), np.trapezoid(m, n)
np.interp(m, [-2, 0, 1, 3], u), np.interp(x, [0, 1], [2, 3], f, k)
np.polyval(e, m), np.polyval([1, 2, 3], x), np.polyval(u, f)
np.convolve(v, e), np.convolve(u, v, "same"), np.convolve(v, u, "same"), np.convolve(e, v, "valid")
np.correlate(v, e), np.correlate(u, v, "same"), np.correlate(v, u, "same"), np.correlate(e, v, "full")
np.interp(v, up, w)  # not nonfinite

np.polynomial.polynomial.polyval(m, e), np.polynomial.chebyshev.chebval(x, v), np.polynomial.legendre.legval(p, u), np.polynomial.hermite.hermval(f, u)  # not nonfinite empty hollow bool uint8
np.polynomial.legendre.leggauss(5), np.polynomial.hermite.hermgauss(20), np.polynomial.hermite_e.hermegauss(k - 1), np.polynomial.laguerre.laggauss(6)

# Linear algebra. What LAPACK makes of infinity and NaN depends on its build.
np.linalg.solve(sq, e), np.linalg.solve(sqs, m), np.linalg.inv(pd)  # not nonfinite
np.linalg.solve(m, e)  # raises  # not nonfinite
np.linalg.inv(np.ones((k, k)))  # raises  # not nonfinite
np.linalg.det(sq), np.linalg.det(sqs), np.linalg.slogdet(sq)  # not nonfinite
np.linalg.det(np.ones((3, 3))), np.linalg.slogdet(np.zeros((k, k))), np.linalg.det(np.diag([1e200, 1e200, 1e-300]))  # not nonfinite
np.linalg.cholesky(pd), np.linalg.cholesky(pd[None], upper=True)  # not nonfinite
np.linalg.cholesky(-np.eye(k))  # raises  # not nonfinite
np.linalg.qr(m), np.linalg.qr(m.T, "complete"), np.linalg.qr(t.mT, mode="r")  # not nonfinite
np.linalg.qr(np.triu(sq)), np.linalg.qr(np.zeros((3, k)))  # not nonfinite
np.linalg.matrix_power(sq, 5), np.linalg.matrix_power(sqs, 0), np.linalg.matrix_power(pd, -k)  # not nonfinite
np.linalg.eigvalsh(sq), np.linalg.eigvalsh(sqs, "U")  # not nonfinite
np.linalg.svdvals(m), np.linalg.svd(t.mT, compute_uv=False), np.linalg.matrix_rank(np.outer(e, u)), np.linalg.matrix_rank(m, 3.0)  # not nonfinite
np.linalg.norm(m, 2), np.linalg.norm(t, "nuc", (2, 0)), np.linalg.matrix_norm(t, ord=-2)  # not nonfinite
np.linalg.pinv(m / 1), np.linalg.pinv(np.outer(u, e / 1), 1e-6)  # not nonfinite
np.linalg.lstsq(m.T, u), np.linalg.lstsq(m, sq, rcond=None)  # not nonfinite
np.linalg.pinv(sqs, rtol=0.4), np.linalg.pinv(pd, hermitian=True), np.linalg.matrix_rank(sqs, None, True, rtol=0.3)  # not nonfinite empty
np.linalg.eigh(pd), np.linalg.eigh(sqs, "U")  # not nonfinite
# The exhaustive run differentiates the real cases on complex inputs, so these two need not be.
np.linalg.eigh(csq), np.linalg.cholesky(cpd, upper=True), np.linalg.qr(cm.T, "complete")  # not nonfinite gradient
np.linalg.solve(csq, e), np.linalg.det(csq), np.linalg.slogdet(csq), np.linalg.lstsq(cm.T, u), np.linalg.norm(cv)  # not nonfinite gradient
np.linalg.svd(m.real), np.linalg.svd(t.mT.real, False)  # not nonfinite
left, s, right = np.linalg.svd(cm, False); s, left[:, 1:2] * right[1]  # not nonfinite
np.linalg.eig(sq), np.linalg.eigvals(sqs)  # not nonfinite
np.linalg.eig(pd)[1] ** 2  # not nonfinite
np.linalg.cond(m), np.linalg.cond(sqs, 1), np.linalg.cond(np.zeros((k, k)), "fro") == np.inf  # not nonfinite
np.polyfit(up, v, k)  # not nonfinite
np.linalg.norm(v), np.linalg.norm(t), np.linalg.norm(m, axis=1, keepdims=True), np.linalg.norm(m, "fro"), np.linalg.norm([x, f])
np.linalg.norm(v, 1), np.linalg.norm(v, np.inf), np.linalg.norm(m, 0, 1), np.linalg.norm(v, k), np.linalg.vector_norm(m, ord=3)
np.linalg.norm(v, -np.inf), np.linalg.norm(m, 1), np.linalg.norm(t, -np.inf, (2, 1), True), np.linalg.matrix_norm(t)

# Complex numbers, beyond what each case above shows when it is given them
np.real(cv), np.imag(cm), cv.real, cv.imag, cx.real, cx.imag, cz.real, cv[:1].real, np.real(cf), cv.conj(), cx.conjugate(), x.conj()
np.angle(cv), np.angle(cx, deg=True), np.angle(v), np.angle(cf), abs(cv), abs(cx), np.abs(cv * 0) ** 2
np.iscomplexobj(cv), np.isrealobj([cf]), np.iscomplex(cv), np.iscomplex(v), np.isreal(cx), np.real_if_close(v + 0j), np.real_if_close(cv)
cv.real[0] = x; cm.imag = u; cw.real *= 2; cu.imag[::-1] = cu.real; cv, cm, cw, cu
v.imag = 1; v  # raises
cv[0] = x; cv[1] = cf; cv[2] = cx; cv[3:] = e[1:]; cm[mask] = 1j; cw[i] = cu; cz[...] = cx; cv, cm, cw, cz
cv *= cw; cm += u; cu /= cx; np.exp(ce, out=ce); cv, cm, cu, ce
v * 1j, cf * v, cv + bits, cv - k, cf * x, x * cf, cx + cf, cf / cx, cv * np.float64(2), np.int64(k) * cf, -cx, +cv
cv * cw, cv / cw, 1 / cv, cv ** 2, cv ** -3, cv ** 0.5, cv ** k, cv == cw, cv != 0, cx == cf, bool(cx)
cp ** cw, 2 ** cv, cv ** (0 * cw + 2), 1j ** bits, (0 * cv) ** f  # not nonfinite
np.exp(cv), np.log(cv), np.sqrt(cv), np.sin(cv), np.cos(cv), np.tanh(cv), np.sqrt(-p + 0j), np.log(np.conj(-p + 0j))
np.complex64(x), np.complex128(cf), complex(cx), complex(x, f), cx.item(), cv.tolist(), v.astype(complex), cv.astype(bool)
np.zeros(k, complex), np.array([1, cf]), np.array([[cx, x], [0, 1j]]), np.full(k, cf), np.eye(k, dtype=np.complex64), np.linspace(0, cx, 3)
total = 0j; terms = [(total := total + a * a) for a in cv]; np.array(terms), np.where(b, cv, 0), np.concatenate([cv, v]), cv[i]
cm.sum(0), np.mean(cm), np.prod(cv), np.cumsum(cv), np.var(cm, 1), np.trace(csq), np.allclose(cv, cv + 1e-9j), np.any(cv)
csq @ cm, sq @ ce, cm @ u, cv @ cw, np.vdot(cm, cn), np.outer(cv, v), np.kron(csq, ce), np.einsum("ij,kj->ik", cm, cn.conj())  # not nonfinite

np.array([1, cx] + [f] * k), np.concatenate([a for a in (v, cv)] * k)

# Fourier transforms. Which sums an infinity reaches depends on the algorithm.
np.fft.fft(cv), np.fft.ifft(cu), np.fft.fft(m, 8, 0, "ortho"), np.fft.ifft(t, 2, 1, "forward")  # not nonfinite
np.fft.rfft(v), np.fft.rfft(m, axis=0), np.fft.irfft(cv), np.fft.irfft(cm, 5), np.fft.hfft(ce, 7), np.fft.ihfft(u)  # not nonfinite empty hollow
np.fft.fft2(cm), np.fft.ifft2(m, (2, 5)), np.fft.rfft2(t), np.fft.irfft2(cm)  # not nonfinite
np.fft.fftn(t), np.fft.ifftn(cm, axes=[0]), np.fft.rfftn(m, (-1, 3), (0, 1)), np.fft.irfftn(cm, norm="ortho")  # not nonfinite
fft.fft(cu), fft.ifft(cu), fft.rfft(u), fft.irfft(ce), fft.hfft(ce), fft.ihfft(u), fft.fftfreq(3), fft.rfftfreq(3), fft.fftshift(u), fft.ifftshift(e)  # not nonfinite empty hollow single
fft.fft2(m), fft.ifft2(m), fft.rfft2(m), fft.irfft2(m), fft.fftn(u), fft.ifftn(u), fft.rfftn(u), fft.irfftn(u)  # not nonfinite empty hollow single
np.fft.fft(v, k - 2)  # raises
np.fft.fftfreq(5, f), np.fft.fftfreq(2 * k), np.fft.rfftfreq(5, x), np.fft.fftshift(m), np.fft.ifftshift(t, 1)

# SciPy
linalg.solve_triangular(sq, e), linalg.solve_triangular(sq, m, "T", True, True)  # not bool uint8
linalg.cho_factor(pd), linalg.cho_solve(linalg.cho_factor(pd, True), m), linalg.cholesky(pd)  # not bool uint8
linalg.solve(sq, e), linalg.inv(sq), linalg.det(sq)  # not bool uint8
linalg.expm(sqs / 2)  # not nonfinite uint8
linalg.solve(pd, m, assume_a="pos"), linalg.solve(sq, e, True, assume_a="sym"), linalg.solve(sq, e, assume_a="upper triangular", transposed=True)  # not bool uint8 single empty hollow complex128
linalg.lu(m), linalg.lu(m.T, True), linalg.lu(sq, p_indices=True), linalg.lu_solve(linalg.lu_factor(sq), m), linalg.lu_solve(linalg.lu_factor(sq), e, 2)  # not bool single empty hollow
linalg.solve_banded((1, 1), m, u), linalg.solve_banded((0, 2), m, n.T), linalg.solveh_banded(m + [[0], [0], [30]], u), linalg.solveh_banded(m[:2] + [[30], [0]], n.T, lower=True)  # not bool uint8 single empty hollow
linalg.norm(v), linalg.norm(m, 1), linalg.norm(m, axis=0), linalg.svdvals(m), linalg.svd(m, False), linalg.pinv(m), linalg.qr(m.T), linalg.qr(m.T, mode="r"), linalg.lstsq(m.T, u), linalg.lstsq(sq, m)  # not bool uint8 empty hollow
linalg.eigh(sq)[1] ** 2, linalg.eigh(sq, pd, lower=False), linalg.eigh(sq, pd, subset_by_index=[0, 1])[1] ** 2, linalg.eigvalsh(sq, pd), linalg.eigvals(sq), linalg.eig(pd)[0], linalg.eig(pd)[1] ** 2  # not bool uint8 single empty hollow
linalg.sqrtm(pd), linalg.sqrtm(sq), linalg.logm(pd), linalg.logm(sq @ sq)  # not bool uint8 nonfinite empty hollow order
linalg.polar(m), linalg.polar(sq, "left"), linalg.solve_sylvester(sq, pd, m[:, 1:]), linalg.solve_continuous_lyapunov(sq, pd)  # not bool uint8 single empty hollow nonfinite
linalg.block_diag(m, e, x), linalg.toeplitz(u, e), linalg.toeplitz(u), linalg.circulant(u)  # not empty hollow
fft.fft(x=u, workers=2), fft.fftn(m, 5, axes=0), fft.rfft2(m, axes=(1, 0))  # not nonfinite empty hollow single
special.expit(v), special.log_expit(v), special.logit(p), special.erf(v), special.xlogy(v, p), special.expit(f)
special.erfc(v), special.ndtr(v), special.entr(p), special.rel_entr(p, p[::-1]), special.xlog1py(v, p), special.digamma(m)
special.betaln(p, 2 + p)  # not nonfinite bool int64 uint8
special.gamma(m), special.factorial(k), special.factorial(p), special.comb(5, bits), special.binom(f, v), special.gammainc(k, p), special.gammaincc(f, p)  # not bool nonfinite empty hollow
special.erfinv(p), special.ndtri(p), special.log_ndtr(v), special.exp1(p), special.gamma(f)
special.j0(v), special.j1(v), special.jv(bits, x), special.i0(v), special.i1(v), special.iv(k, v), special.kv(f, p)
special.perm(5 + p, k), special.lambertw(p), special.lambertw(cv, -1), special.zeta(p), special.zeta(1 + p, p), special.polygamma(k, p), special.multigammaln(p + 1, k)  # not nonfinite bool int64 uint8 complex128
special.spherical_jn(k, v), special.spherical_yn(1, v, True), special.spherical_in(k, v, True), special.spherical_kn(1, v), special.spherical_kn(k, v, True)  # not nonfinite bool complex128
special.gammaln(m), special.gammaln(p * 30), special.gammaln(k)
special.logsumexp(m, 1), special.logsumexp([x, f]), special.logsumexp(v), special.logsumexp(m, 0, keepdims=True)
special.logsumexp(v, b=p)
special.softmax(m), special.softmax(m, axis=1), special.log_softmax(m, 0)
"""

_LINES = [line.partition("  # not ") for line in _TABLE.splitlines() if line and line[0] != "#"]
CASES = [Case(text, tuple(without.split())) for text, _, without in _LINES]
