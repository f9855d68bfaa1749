"""Calls that must give the same in Paddle and in staticad, as expressions in `p` and the arrays below."""

import re

import numpy as np
from helpers import random

_holes = random(3, 4, seed=5)
_holes[[0, 0, 2], [1, 3, 0]] = np.nan

ARRAYS = {
    "x": random(3, 4, low=-1, high=1),
    "y": random(3, 4, seed=1, low=-1, high=1),
    "u": random(3, 4, seed=2, low=0.1, high=0.9),
    "big": random(3, 4, seed=3, low=1.5, high=6),
    "v": random(4, seed=1, low=-1, high=1),
    "w": random(3, seed=2),
    "s": np.array(0.75),
    "A": random(4, 4, low=-1, high=1),
    "B": random(4, 3, low=-1, high=1),
    "L": np.tril(random(3, 3)) + np.eye(3),
    "C": random(2, 3, 4, low=-1, high=1),
    "D": random(2, 4, 3, low=-1, high=1),
    "holes": _holes,
    "edges": np.array([-np.inf, -2.5, -0.0, 0.0, 1.5, np.inf, np.nan]),
    "ties": np.array([[2.0, 1, 2, 1, 3], [0, 3, 3, 0, 3], [5, 4, 4, 6, 1]]),
    "rising": np.sort(random(3, 4, seed=4, low=-1, high=1)),
    "z": random(3, 4) + 1j * random(3, 4, seed=1),
    "f": random(3, 4, low=-1, high=1).astype("float32"),
    "i": np.array([[12, -18, 7, 0], [5, 20, -9, 14], [1, 6, 8, -3]]),
    "j": np.array([[1, 0, 3, 2], [2, 2, 0, 1], [3, 1, 1, 0]]),
    "n": np.array([[12, -18, 7, 0], [5, 20, -9, 14], [1, 6, 8, -3]], "int32"),
    "k": np.array([2, 0]),
    "again": np.array([2, 0, 2]),
    "rows": np.array([[0, 2, 1, 1], [0, 1, 2, 1]]),
    "places": np.array([[0, 1], [2, 3], [0, 1]]),
    "m": random(3, 4, seed=6) > 0.7,
    "m2": random(3, 4, seed=7) > 0.7,
}

# Values, shapes, dtypes and gradients agree.
WITH_GRADIENTS = """
    p.cat([x, y], 1); p.concatenate([x, y]); p.clamp(x, -0.5, 0.25); p.div(x, u); p.mul(x, v); p.sub(x, y)
    p.floor_mod(big, u); p.gammaln(big); p.ger(v, w); p.negative(x); p.positive(x); p.reverse(x, [1]); p.sgn(x)
    p.swapaxes(C, 0, 2); p.swapdims(C, -1, 1); p.take_along_dim(x, j, 1); p.true_divide(x, u)

    p.add(x, y, alpha=0.5); p.subtract(x, y, alpha=2); p.scale(x, 2.0, 0.5, act=None); p.mean(x, 1, dtype="float64")
    p.var(x, 1, correction=2); p.var(x, unbiased=False); p.var(x, 0, keepdim=True); p.transpose(C, 1, 2)
    p.unstack(x, 1, 4); p.take_along_axis(A, j[:2, :3], 1, broadcast=False); x.transpose(0, 1); p.assign(x, y * 1)

    p.add_n([x, y, u]); p.add_n(x); p.frac(big); p.deg2rad(x); p.rad2deg(x); p.stanh(x, 0.5, 1.75)
    p.softmax(x); p.softmax(C); p.softmax(x, 0); p.lerp(x, v, 0.75); p.lerp(f, f * f, 0.25)
    p.fmax(x, y); p.fmin(x, v); p.fmax(holes, y); p.copysign(x, y); p.copysign(x, -1.0); p.ldexp(x, j); p.ldexp(x, y)
    p.nan_to_num(holes, 2.0); p.heaviside(x * m.astype("float64"), y)

    p.erfinv(x); p.i0(x); p.i0e(x); p.i1(x); p.i1e(x); p.polygamma(big, 0); p.polygamma(big, 2)
    p.multigammaln(big, 3); p.gammainc(big.detach(), u); p.gammaincc(big.detach(), u)

    p.nansum(holes); p.nansum(holes, 1, keepdim=True); p.nanmean(holes, 0); p.nanmean(holes, [0, 1], True)
    p.reduce_as(C, v); p.reduce_as(C, x[:, :1]); p.logcumsumexp(x, 1); p.logcumsumexp(x)
    p.diff(x); p.diff(x, 2, 0); p.diff(x, prepend=y, append=u); p.trapezoid(x); p.trapezoid(x, y, axis=0)
    p.trapezoid(x, v); p.trapezoid(x, dx=0.5); p.cumulative_trapezoid(x, w, axis=0); p.cumulative_trapezoid(C, dx=2.0)

    p.msort(x); p.cummax(x, 1); p.cummax(ties, 1); p.cummin(ties, 0); p.cummin(x, dtype="int32")
    p.kthvalue(x, 2); p.kthvalue(C, 3, 1, True); p.mode(ties); p.mode(ties, 0, True)
    p.median(x); p.median(x, 0); p.median(x, 1, True); p.median(x, 1, mode="min"); p.median(x, None, True, "min")
    p.nanmedian(holes); p.nanmedian(holes, 1); p.nanmedian(holes, 1, True, "min"); p.nanmedian(C, [0, 2])
    p.quantile(x, 0.25); p.quantile(x, [0.25, 0.75], 1); p.quantile(C, [0.5], [0, 2], True)
    p.quantile(x, 0.375, 1, interpolation="lower"); p.quantile(x, 0.375, 1, interpolation="higher")
    p.quantile(x, 0.5, 1, interpolation="nearest"); p.quantile(x, 0.375, 0, interpolation="midpoint")
    p.nanquantile(holes, 0.25, 1); p.quantile(f, 0.25, 0)

    p.mv(x, v); p.bmm(C, D); p.addmm(L, x, B, 0.5, 2.0); p.baddbmm(L.expand([2, 3, 3]), C, D, 0.5, 2.0)
    p.inner(C, x); p.inner(v, v); p.inner(s, x); p.vecdot(x, y); p.vecdot(C, x, 1); p.linalg.vecdot(x, v)
    p.tensordot(C, B, 1); p.tensordot(C, x); p.tensordot(x, y, [0]); p.tensordot(C, D, [[1, 2], [2, 1]])
    p.tensordot(C, C, [[0, 1, 2], [0]]); p.tensordot(x, y[:1], [[0], [0]]); p.tensordot(v, w, 0)
    p.dist(x, y); p.dist(x, y, float("inf")); p.cdist(x, A)
    p.pdist(A)

    p.ravel(C); p.permute(C, [2, 0, 1]); C.permute(1, 0, 2); p.matrix_transpose(C); p.linalg.matrix_transpose(x)
    p.moveaxis(C, 0, -1); p.moveaxis(C, [0, 1], [2, 0]); p.rot90(x); p.rot90(C, 3, [1, 2]); p.rot90(x, -2)
    p.unflatten(x, 1, [2, -1]); p.view(x, [2, 6]); p.view_as(x, B); p.expand_as(v, C); p.broadcast_tensors([v, C])
    p.atleast_1d(s); p.atleast_2d(v, s); p.atleast_3d(v); p.atleast_3d(x, C); p.hstack([x, y]); p.hstack([v, w])
    p.vstack([x, v]); p.row_stack([v, v]); p.dstack([x, y]); p.column_stack([x, w]); p.chunk(x, 2, 1); p.unbind(x, 1)
    p.tensor_split(x, 3, 1); p.tensor_split(x, [1, -1], 1); p.hsplit(x, 3); p.hsplit(v, [1]); p.vsplit(x, 2)
    p.dsplit(C, [1, 3]); x.repeat(2, 3); v.repeat([2]); p.repeat_interleave(x, 2); p.repeat_interleave(x, 3, 0)
    p.repeat_interleave(x, p.to_tensor([1, 0, 2]), 0); p.repeat_interleave(x, again, 0, output_size=4)
    p.narrow(x, 1, 1, 2); p.narrow(x, 0, -2, 1); p.narrow(x, 1, k[0], 2); p.crop(x, [2, -1], [1, 1]); p.crop(x, [1, 2])
    p.unfold(x, 1, 2, 2); p.as_strided(x, [2, 2], [4, 2]); p.linalg.diagonal(C, 1, 1, 2)

    p.diagflat(x[:2, :2], 1); p.block_diag([x, v, s]); p.cartesian_prod([v, w]); p.cartesian_prod([v])
    p.combinations(v); p.combinations(w, 3, True)

    p.take(x, j); p.take(x, i, "wrap"); p.take(x, i, "clip"); x.take(-j); p.index_sample(x, j[:, :2])
    p.multiplex([x, y, u], again.reshape([3, 1]).astype("int32")); p.masked_fill(x, m, 2.0)
    p.masked_scatter(x, m, A); p.index_add(x, again, 0, y); p.index_add(x, k, 1, y[:, :2], alpha=2.0)
    p.index_fill(x, k, 1, 0.5); p.index_put(x, (k, k), v[:2]); p.index_put(x, (again, again), w, True)
    p.scatter_nd_add(x, places, w); p.scatter_nd_add(x, again.reshape([3, 1]), y); p.scatter_nd(places, w, [3, 4])
    p.select_scatter(x, w, 1, 2); p.slice_scatter(x, y[:, :2], [1], [0], [4], [2])
    p.put_along_axis(x, places, y[:, :2], 1); p.put_along_axis(x, k.reshape([1, 2]), s, 1)
    p.put_along_axis(x, j, y, 1, "add"); p.put_along_axis(x, j, y, 1, "mul"); p.put_along_axis(x, j, y, 1, "amax")
    p.put_along_axis(x, j, y, 1, "mean"); p.scatter_add(x, 0, rows, y[:2]); p.scatter_reduce(x, 0, rows, y[:2], "amin")

    p.reshape(x, p.to_tensor([2, 6])); p.reshape(x, [p.shape(x)[1], -1]); p.expand(v, p.shape(C)) * C
    p.reshape(C, p.concat([p.shape(C)[:1], p.prod(p.shape(C)[1:], keepdim=True)])); p.tile(v, p.shape(x)[:1] * 2)
    p.ones([p.shape(x)[0] // 2 + 2, 1], "float64") * x; p.slice(x, [0], [0], [p.shape(x)[0] - 1])
    p.sum(x, p.to_tensor(1)); p.concat([x, y], p.to_tensor(1)); p.topk(x, p.to_tensor([2]))
    x.median(0); x.lerp(y, 0.5); x.masked_fill(m, 0.0); x.unbind(); x.mul(y); A.pinv(); A.solve(B); x.view([4, 3])

    (x * 1).add_(y); p.tanh_(x * 1); (x * 1).clip_(-0.5, 0.5); p.masked_fill_(x * 1, m, 0.0); (x * 1).scale_(2.0, 1.0)
    p.reshape_(x * 1, [6, 2]); (x * 1).unsqueeze_(0); p.where_(m, x * 1, y)
"""

# Paddle has no gradient for these, or a wrong one. Ours is held to differences.
WITHOUT_PADDLES_GRADIENT = """
    p.diag_embed(x); p.diag_embed(x, -1, 0, 2); p.diag_embed(v, 2); p.vander(v); p.vander(w, 4, True)
    p.diagonal_scatter(x, w); p.diagonal_scatter(C, x[:2, :2], -1, 1, 2); p.renorm(C, 2.0, 1, 1.5)
    p.renorm(x, 1.0, 0, 2.0)
    p.linalg.cholesky_inverse(L); p.linalg.cholesky_inverse(p.t(L), True); p.as_strided(x, [2, 3], [1, 2], 16)
    p.scatter_add(x, 1, places, A); p.scatter_reduce(x, 1, j, y, "sum", include_self=False)
    p.scatter_reduce(x, 1, j, y, "prod", include_self=False); p.scatter_reduce(x, 1, j, y, "mean", include_self=False)
    p.scatter_reduce(x, 1, j, y, "amax", include_self=False); p.put_along_axis(x, j, y, 1); p.frexp(x)
    p.linspace(s, s * 3, 5, "float64"); p.logspace(s, s * 2, 3, 2.0, "float64"); p.nextafter(x, y)
    p.lerp(x, y, u); p.dist(x, v, 1); p.dist(x, y, 4); p.cdist(C, A, 1.0); p.pdist(A, 4.0); p.unfold(C, 1, 2, 1)
    p.masked_fill(x, m[0], s)
"""

VALUES_ONLY = """
    p.eq(i, j); p.ne(i, j); p.lt(x, y); p.less(x, y); p.le(i, j); p.gt(x, y); p.greater(x, y); p.ge(i, j)
    p.bitwise_invert(i); p.divide(i, j + 2, rounding_mode="trunc"); p.divide(x, u, rounding_mode="floor")
    p.divide(x, u, rounding_mode="trunc"); p.round(big, 2); p.round(big); p.true_divide(i, j + 1); p.sgn(z)
    p.deg2rad(i); p.rad2deg(n); p.frac(i); p.signbit(edges[:6]); p.signbit(i); p.heaviside(i, j); p.fmin(i, j)
    p.ldexp(i, j); p.copysign(i, j - 2); p.nan_to_num(edges); p.nan_to_num(edges, 1.0, 2.0, -3.0); p.gcd(i, j * 3)
    p.lcm(n, n + 2); p.bitwise_left_shift(i, j); p.bitwise_right_shift(i, j); p.bitwise_right_shift(i, j, False)
    p.bitwise_right_shift(n, j.astype("int32"), False); p.view_as_real(z); p.view_as_complex(x.reshape([3, 2, 2]))
    p.isposinf(edges); p.isneginf(edges); p.isreal(z * m.astype("complex128")); p.isin(i, j); p.isin(j, k, invert=True)
    p.isclose(x, x + 1e-6 * y, 1e-6); p.isclose(edges, edges, equal_nan=True); p.allclose(x, y); p.allclose(x, x)
    p.equal_all(i, i); p.equal_all(i, j); p.equal_all(x, B); p.count_nonzero(j); p.count_nonzero(j, 1, True)
    p.nansum(n); p.diff(m); p.i0(f); p.polygamma(f + 2, 1); p.multigammaln(f + 3, 2); p.vecdot(z, z); p.vander(again)
    p.histogram(x, 4); p.histogram(x, 3, -0.5, 1.0); p.histogram(i, 5); p.histogram(x, 3, weight=u)
    p.histogram(x, 3, density=True); p.histogram_bin_edges(x, 4); p.histogram_bin_edges(i, 4, 0, 2)
    p.histogramdd(B[:, :2], 2); p.histogramdd(D, [1, 2, 2], [-1.0, 1.0] * 3, True, u[:2])
    p.cummax(holes, 1); p.cummax(i, 0); p.median(i, 1); p.median(i, 1, mode="min"); p.median(holes, 1)
    p.median(holes, 1, mode="min"); p.quantile(holes, 0.5, 0); p.mode(j); p.kthvalue(i, 4)
    p.searchsorted(rising, x); p.searchsorted(rising[0], C, True); p.searchsorted(rising, rising, right=True)
    p.searchsorted(rising, rising, side="right"); p.searchsorted(x, y, sorter=p.argsort(x)); p.bucketize(x, rising[1])
    p.bucketize(rising, rising[1], True, True); p.shard_index(again.reshape([3, 1]), 4, 2, 1)
    p.logspace(0, 2, 5); p.logspace(-1, 1, 3, 2, "float64"); p.tril_indices(3, 4); p.tril_indices(4, 4, -1, "int32")
    p.triu_indices(3); p.triu_indices(3, 4, 1); p.empty([2, 3]) * 0 == 7; p.empty_like(i).fill_(3); p.diag_embed(i)
    p.index_put(x, (m,), s); p.put_along_axis(i, j, i, 1, "amin", False); p.masked_fill(i, m, 3)
    p.shape(C); p.shape(s); p.rank(C); p.is_empty(x); p.is_empty(x[:, :0]); p.arange(p.shape(x)[0])
    p.zeros(p.shape(x)); p.full([p.shape(x)[:1], 2], 1.5); p.eye(p.shape(x)[0]); x.rank(); z.view("float64")
    p.as_tensor([1.0, 2.0]); p.asarray([1, 2], dtype="int32"); p.from_numpy(np.ones(2))
    p.increment(v[:1] * 1, 2.0); p.increment(k[:1] * 1); (x * 1).zero_(); p.cast_(x * 1, "float32"); p.t_(x * 1)
    p.flatten_(C * 1, 1); p.squeeze_(x[:1] * 1); p.transpose_(C * 1, [1, 2, 0])
    p.equal_(i * 1, j); p.less_than_(x * 1, y)
"""

# These give Python's own values.
QUESTIONS = """
    p.is_tensor(x); p.is_tensor([1.0]); isinstance(x, p.Tensor); p.is_complex(z); p.is_complex(x); p.is_integer(i)
    p.is_integer(m); p.is_floating_point(x); p.is_floating_point(z); p.broadcast_shape([3, 1], [2, 1, 4])
    p.broadcast_shapes([3, 1], [4], [2, 1, 1]); p.tolist(i); (p.pi, p.e, p.inf, p.newaxis, p.nan != p.nan)
    (p.finfo(p.float32).eps, p.finfo(p.double).max, p.iinfo(p.int32).min); p.get_device()
"""


def listed(table):
    return [case.strip() for case in re.split(r"[;\n]", table) if case.strip()]


def arrays_in(case):
    return [name for name in ARRAYS if re.search(rf"(?<![\w.\"]){name}(?![\w(\"])", case)]


def _for_each(names, arguments):
    return dict.fromkeys(names.split(), arguments)


# For the forms that write in place: what follows the first argument.
FURTHER_ARGUMENTS = {
    **_for_each("add sub subtract mul multiply div divide floor_divide floor_mod mod remainder pow hypot", "big"),
    **_for_each("copysign equal not_equal less less_than less_equal greater_than greater_equal ldexp", "y"),
    **_for_each("logical_and logical_or logical_xor gammainc gammaincc", "u"),
    **_for_each("bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift gcd lcm", "j"),
    **_for_each("cumsum cumprod multigammaln polygamma unsqueeze", "1"),
    **_for_each("clip clamp scale", "0.25, 0.5"),
    "addmm": "L, x",
    "baddbmm": "C @ D, C",
    "cast": "'float32'",
    "lerp": "y, 0.25",
    "renorm": "2.0, 0, 0.5",
    "index_add": "again, 0, y",
    "index_fill": "k, 0, 2.0",
    "index_put": "(k,), v",
    "masked_fill": "m, 2.0",
    "masked_scatter": "m, A",
    "put_along_axis": "j, y, 1",
    "scatter": "again, y",
    "scatter_add": "1, j, y",
    "reshape": "[2, 6]",
    "transpose": "[1, 0]",
}


def target_of(name):
    if name.startswith("bitwise") or name in ("gcd", "lcm"):
        return "i"
    return {"acosh": "big", "baddbmm": "C", "squeeze": "u[:1]"}.get(name, "u")
