"""A row for every op: how to call it, and a reference that never calls staticad."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.special
from helpers import random

import staticad as sd

F = sd.nn.functional
X, Y = random(3, 4), random(3, 4, seed=1)
SIGNED = random(3, 4, seed=2, low=-0.9, high=0.9)
CUBE, ROW, COLUMN, TALL = random(2, 3, 4), random(4), random(3, 1), random(4, 2)
SPECIAL = np.array([1.0, np.nan, np.inf, -np.inf])


@dataclass(frozen=True)
class Case:
    op: str
    call: Callable
    reference: Callable
    arrays: tuple
    smooth: bool = True  # Whether the result is floating-point, with derivatives to check.
    attrs: dict | None = None  # The call's other arguments, if it is just the op of that name.
    terms: float = 0  # The size of the terms, if they cancel in the result.


def case(op, reference, *arrays, call=None, smooth=True, terms=0, **attrs):
    function = call or getattr(F, op, None) or getattr(sd, op, None) or getattr(sd.linalg, op)
    return Case(op, lambda *xs: function(*xs, **attrs), reference, arrays, smooth, None if call else attrs, terms)


def indexing(index):
    return case("getitem", lambda x: x[index], CUBE, call=lambda x: x[index])


def einsum(equation, *arrays):
    return case("einsum", lambda *xs: np.einsum(equation, *xs), *arrays, call=lambda *xs: sd.einsum(equation, *xs))


def creation(op, want, *args):
    return case(op, lambda x: x.sum() * want, ROW, call=lambda x: x.sum() * getattr(sd, op)(*args, dtype=x.dtype))


def boolean(op, reference, count=2):
    arrays = [X, Y][:count]
    call = getattr(sd, op)
    return case(
        op,
        lambda *xs: reference(*(x > 0.7 for x in xs)),
        *arrays,
        call=lambda *xs: call(*(x > 0.7 for x in xs)),
        smooth=False,
    )


def fourier(op, **attrs):
    """Complex values go in and come out as their two parts."""

    def transformed(library, real, imag, x):
        z = x if op.startswith(("rfft", "ihfft")) else x + 1j * x[::-1, ::-1] ** 2
        y = getattr(library.fft, op)(z, **attrs)
        return real(y) + 2 * imag(y)

    return case(
        op, lambda x: transformed(scipy, np.real, np.imag, x), X, call=lambda x: transformed(sd, sd.real, sd.imag, x)
    )


FOURIER = [
    *(fourier(kind, n=5, norm="ortho") for kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")),
    *(fourier(f"{kind}2") for kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")),
    *(fourier(f"{kind}n", s=(2, 4), axes=(1, 0)) for kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")),
    fourier("fftshift"),
    fourier("ifftshift", axes=0),
    case("fftfreq", lambda x: np.fft.fftfreq(5, x[0]), ROW, call=lambda x: sd.fft.fftfreq(5, x[0], x.dtype)),
    case("rfftfreq", lambda x: np.fft.rfftfreq(6, x[0]), ROW, call=lambda x: sd.fft.rfftfreq(6, x[0], x.dtype)),
]


def in_pairs(x):
    return x.reshape(*x.shape[:-1], -1, 2)


def gelu_by_tanh(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def assignment(index, value):
    def assigned(x, value):
        x = x * 1
        x[index] = value
        return x

    return case("setitem", assigned, CUBE, value, call=assigned)


def scattered(x, updates, overwrite):
    x = x.copy()
    x[2], x[0] = updates[2] + (0 if overwrite else updates[0]), updates[1]
    return x


WITH_ZEROS = np.where(np.eye(3, 4) + np.eye(3, 4, 2), 0, X)

SQUARE, STACK = random(3, 3, low=-1) + 2 * np.eye(3), random(2, 3, 3, low=-1) + 3 * np.eye(3)
WIDE = random(3, 4, low=-1) + np.eye(3, 4) * [3, 2, 1, 0]
LARGE, SINGULAR = random(6, 6, low=-0.5, high=0.5) + np.eye(6), random(5, 3, low=-1) @ random(3, 5, low=-1)
CLASSES = np.array([3, -100, 1])


def factors(op, reference, x, **attrs):
    """Each factor is squared, since its signs are arbitrary."""

    def call(x):
        return sd.concat([sd.flatten(sd.square(part)) for part in getattr(sd.linalg, op)(x, **attrs)])

    return case(op, lambda x: np.concatenate([np.square(part).ravel() for part in reference(x)]), x, call=call)


def joined(op, reference, *arrays, **attrs):
    """All the floating-point results of an op that has several."""

    def call(*xs):
        parts = getattr(sd.linalg, op)(*xs, **attrs)
        return sd.concat([sd.flatten(part) for part in parts if part.dtype == xs[0].dtype])

    return case(op, lambda *xs: np.concatenate([np.ravel(part) for part in reference(*xs)]), *arrays, call=call)


def unpacked_lu(x):
    return sd.concat([sd.flatten(part) for part in sd.linalg.lu_unpack(*sd.linalg.lu(x))])


def sampled(op, draw, mean):
    """Only the mean of many draws is known. It is checked to one decimal, and their law in test_sampling.py."""
    return case(
        op,
        lambda x: np.float64(10 * mean),
        ROW,
        call=lambda x: sd.round(10 * sd.mean(draw(x.dtype, 100_000))),
        smooth=False,
    )


def normalized(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def class_loss(scores, weight):
    return -(scores[0, 3] * weight[3] + scores[2, 1] * weight[1]) / (weight[3] + weight[1])


CASES = [
    *(case("solve", np.linalg.solve, *pair) for pair in [(SQUARE, X), (SQUARE, ROW[:3]), (STACK, COLUMN)]),
    case("solve", lambda a, b: b @ np.linalg.inv(a), SQUARE, TALL[:3].T, left=False),
    *(
        case(
            "triangular_solve",
            lambda a, b, u=u, t=t: scipy.linalg.solve_triangular(a, b, int(t), not u, t),
            SQUARE,
            COLUMN,
            upper=u,
            transpose=t,
            unitriangular=t,
        )
        for u in (False, True)
        for t in (False, True)
    ),
    *(case(op, np.linalg.inv, STACK) for op in ("inv", "inverse")),
    *(case("det", np.linalg.det, x) for x in (STACK, LARGE)),
    *(case("det", np.linalg.det, x, terms=1) for x in (SINGULAR, SINGULAR[:4, :4])),
    case("slogdet", lambda x: np.stack(np.linalg.slogdet(x)), -STACK),
    *(case("cholesky", lambda x, u=u: np.linalg.cholesky(x, upper=u), STACK, upper=u) for u in (False, True)),
    factors("eigh", np.linalg.eigh, WIDE[:, :3]),
    case("eigvalsh", lambda x: np.linalg.eigvalsh(x, "U"), STACK, UPLO="U"),
    *(factors("qr", np.linalg.qr, x) for x in (WIDE, WIDE.T)),
    *(factors("svd", lambda x: np.linalg.svd(x, full_matrices=False), x) for x in (WIDE, WIDE.T, WIDE[:, :3])),
    case("eig", lambda x: abs(np.linalg.eigvals(x)).sum(), TALL[:2], call=lambda x: sd.abs(sd.linalg.eig(x)[0]).sum()),
    case("eigvals", lambda x: np.trace(x @ x), TALL[:2], call=lambda x: sd.real((sd.linalg.eigvals(x) ** 2).sum())),
    case("svdvals", np.linalg.svdvals, WIDE),
    *(case("norm", lambda x, p=p: np.linalg.norm(x, p), WIDE, p=p, axis=[0, 1]) for p in ("nuc", 2, -1, np.inf)),
    case("cholesky_solve", lambda b, a: scipy.linalg.cho_solve((a, True), b), COLUMN, np.tril(SQUARE)),
    joined("lu", lambda x: scipy.linalg.lu_factor(x)[:1], WIDE[::-1]),
    case("lu_unpack", lambda x: np.concatenate([p.ravel() for p in scipy.linalg.lu(x)]), TALL, call=unpacked_lu),
    case(
        "lu_solve",
        lambda b, a: scipy.linalg.lu_solve((a, [2, 2, 2]), b, 1),
        COLUMN,
        SQUARE,
        call=lambda b, a: sd.linalg.lu_solve(b, a, [3, 3, 3], "T"),
    ),
    case("pinv", np.linalg.pinv, WIDE[:2, :3]),
    joined("lstsq", lambda a, b: np.linalg.lstsq(a, b)[:2], WIDE[:2, :3].T, COLUMN, driver="gels"),
    case("matrix_rank", np.linalg.matrix_rank, WIDE * [[1], [0], [1]], smooth=False),
    case("matrix_exp", scipy.linalg.expm, WIDE[:2, :2]),
    case("matrix_power", lambda x: np.linalg.matrix_power(x, -3), SQUARE, n=-3),
    case("cond", np.linalg.cond, WIDE[:2, :2]),
    case("multi_dot", lambda a, b, c: a @ b @ c, ROW[:3], X, TALL, call=lambda *xs: sd.linalg.multi_dot(xs)),
    case("cov", np.cov, X),
    case("corrcoef", lambda x: np.corrcoef(x, rowvar=False), TALL, rowvar=False, terms=1),
    case("matrix_norm", np.linalg.matrix_norm, CUBE),
    case("vector_norm", lambda x: np.linalg.vector_norm(x, ord=4, axis=(0, 2)), CUBE, p=4, axis=[0, 2]),
    case("sort", lambda x: -np.sort(-x, 0), X, axis=0, descending=True),
    case("argsort", lambda x: np.argsort(-x, stable=True), X.round(), descending=True, smooth=False),
    case("topk", lambda x: -np.sort(-x)[:, :2], X, call=lambda x: sd.topk(x, 2)[0]),
    *(case("diagonal", lambda x, k=k: np.diagonal(x, k, 2, 1), CUBE, offset=k, axis1=2, axis2=1) for k in (0, 1, -2)),
    case("trace", np.trace, X),
    *(case("diag", lambda x, k=k: np.diag(x, k), x, offset=k) for x, k in [(ROW, 1), (ROW, -2), (X, 1)]),
    case("pad", lambda x: np.pad(x, [(1, 0), (2, 3)], constant_values=5), X, pad=[1, 0, 2, 3], value=5.0),
    *(
        case("pad", lambda x, theirs=theirs: np.pad(x, [(0, 0), (0, 0), (2, 3)], theirs), CUBE, pad=[2, 3], mode=ours)
        for ours, theirs in [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")]
    ),
    case(
        "meshgrid",
        lambda x, y: np.stack(np.meshgrid(x, y, indexing="ij")),
        ROW,
        ROW[:2],
        call=lambda x, y: sd.stack(sd.meshgrid([x, y])),
    ),
    case("cross", lambda x, y: np.cross(x, y, axis=0), X, Y),
    case("kron", np.kron, TALL, ROW[:3]),
    case(
        "take_along_axis",
        lambda x: np.take_along_axis(x, np.array([[3, 3], [0, 1], [-1, 2]]), 1),
        X,
        indices=[[3, 3], [0, 1], [-1, 2]],
        axis=1,
    ),
    case("gather_nd", lambda x: x[[1, 0], [2, 2]], CUBE, index=[[1, 2], [0, 2]]),
    case("slice", lambda x: x[1:, :, -3:3], CUBE, axes=[0, 2], starts=[1, -3], ends=[99, 3]),
    case("strided_slice", lambda x: x[:, 3:0:-2], X, axes=[1], starts=[3], ends=[0], strides=[-2]),
    *(
        case(op, reference, np.array([-2.5, -0.4, 0.5, 1.5, 3, 40]))
        for op, reference in [("lgamma", scipy.special.gammaln), ("digamma", scipy.special.digamma)]
    ),
    case("logit", scipy.special.logit, X / 1.5),
    case("selu", lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)), SIGNED),
    case("celu", lambda x: np.where(x > 0, x, 2 * np.expm1(x / 2)), SIGNED, alpha=2.0),
    case("hardtanh", lambda x: np.clip(x, -1, 1), 2 * SIGNED),
    case("relu6", lambda x: np.clip(x, 0, 6), 9 * SIGNED),
    case("log_sigmoid", scipy.special.log_expit, SIGNED),
    case("softsign", lambda x: x / (1 + np.abs(x)), 3 * SIGNED),
    case("swish", lambda x: x * scipy.special.expit(x), SIGNED),
    case("mish", lambda x: x * np.tanh(np.logaddexp(0, x)), SIGNED),
    case("one_hot", lambda x: np.eye(4)[x.argmax(1)], X, call=lambda x: F.one_hot(sd.argmax(x, 1), 4), smooth=False),
    case(
        "layer_norm",
        lambda x, w, b: normalized(x, -1) * w + b,
        X,
        ROW,
        Y[0],
        call=lambda x, w, b: F.layer_norm(x, 4, w, b),
    ),
    case(
        "batch_norm",
        lambda x, w: normalized(x, (0, 2)) * w[:, None],
        CUBE,
        ROW[:3],
        call=lambda x, w: F.batch_norm(x, [0] * 3, [1] * 3, w, training=True),
    ),
    case("l1_loss", lambda x, y: np.abs(x - y), X, Y, reduction="none"),
    case("smooth_l1_loss", lambda x, y: scipy.special.huber(0.3, x - y).sum(), X, Y, reduction="sum", delta=0.3),
    case("kl_div", lambda x, y: scipy.special.rel_entr(y, np.exp(x)).sum() / 3, X, Y, reduction="batchmean"),
    case("binary_cross_entropy", lambda p, y: -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)), X / 2, Y / 2),
    case("binary_cross_entropy_with_logits", lambda x, y: np.mean(np.logaddexp(0, x) - x * y), SIGNED, Y / 2),
    case("nll_loss", class_loss, X, ROW, call=lambda x, w: F.nll_loss(x, CLASSES, w)),
    case(
        "cross_entropy",
        lambda x, w: class_loss(scipy.special.log_softmax(x, 1), w),
        X,
        ROW,
        call=lambda x, w: F.cross_entropy(x, CLASSES[:, None], w),
    ),
    case("cross_entropy", lambda x, y: -np.sum(y * scipy.special.log_softmax(x, 1)) / 3, X, Y, soft_label=True),
    sampled("uniform", lambda dtype, n: sd.uniform([n], dtype, 1.0, 4.0), 2.5),
    sampled("rand", lambda dtype, n: sd.rand([n], dtype), 0.5),
    sampled("randn", lambda dtype, n: sd.randn([n], dtype) ** 2, 1),
    sampled("standard_normal", lambda dtype, n: sd.standard_normal([n], dtype) + 1, 1),
    sampled("normal", lambda dtype, n: sd.normal(sd.ones([n], dtype) * 3, 0.5), 3),
    sampled("randint", lambda dtype, n: sd.randint(2, 6, [n]).astype(dtype), 3.5),
    sampled("bernoulli", lambda dtype, n: sd.bernoulli(sd.full([n], 0.3, dtype)), 0.3),
    sampled("dropout", lambda dtype, n: F.dropout(sd.ones([n], dtype), 0.25), 1),
    case("dropout", lambda x: 0.75 * x, X, p=0.25, training=False, mode="downscale_in_infer"),
    *(case(op, getattr(np, op), 3 * SIGNED) for op in ("asinh", "trunc", "round", "sinc")),
    case("acosh", np.acosh, X + 1),
    case("atanh", np.atanh, SIGNED),
    *(case(op, getattr(np, op), 5 * SIGNED, ROW * [1, -1, 1, -1]) for op in ("floor_divide", "remainder", "mod")),
    case("logaddexp", np.logaddexp, X, ROW),
    *(case("cumsum", lambda x, a=a: np.cumsum(x, a), CUBE, axis=a) for a in (None, 0, 1, -1)),
    *(case("cumprod", lambda x, a=a: np.cumprod(x, a), WITH_ZEROS, dim=a) for a in (0, 1)),
    *(case("prod", lambda x, a=a: np.prod(x, a), x, axis=a) for x, a in [(WITH_ZEROS, 1), (CUBE, (0, 2)), (ROW, None)]),
    *(
        case(op, lambda x, op=op, a=a: getattr(np, op)(x, a), X.round(), axis=a, smooth=False)
        for op in ("argmax", "argmin")
        for a in (None, 0)
    ),
    *(
        case(
            "scatter",
            lambda x, u, o=o: scattered(x, u, o),
            X,
            Y,
            call=lambda x, u, o=o: sd.scatter(x, [2, 0, -1], u, o),
        )
        for o in (True, False)
    ),
    assignment(np.s_[1], ROW),
    assignment(np.s_[:, 1:, None, -1], ROW[:1]),
    assignment(np.s_[..., ::-2], ROW[:2]),
    assignment(np.s_[[1, 0, 1], 2], X),
    assignment(CUBE[..., 0] > 0.7, ROW[:1]),
    *(case(op, getattr(np, op), X) for op in ["sqrt", "log", "log2", "log10", "log1p", "reciprocal"]),
    *(case(op, getattr(np, op), SIGNED) for op in ["abs", "sign", "floor", "ceil", "exp", "expm1", "square"]),
    *(
        case(op, getattr(np, op), SIGNED)
        for op in ["sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"]
    ),
    *(case(op, getattr(scipy.special, op), 3 * SIGNED) for op in ("erf", "erfc")),
    *(case(op, np.copy, X) for op in ("assign", "clone")),
    *(
        case(op, getattr(np, op), X, COLUMN)
        for op in ["add", "subtract", "multiply", "divide", "pow", "hypot", "atan2"]
    ),
    *(case(op, getattr(np, op), X, ROW) for op in ("maximum", "minimum")),
    *(case("pow", lambda x, p=p: x**p, X, y=p) for p in (0, 1, 3, -2, 0.5, -0.5, 2.5, 0.3, 11)),
    case("pow", lambda x: 2.5**x, X, call=lambda x: 2.5**x),
    case("neg", np.negative, X),
    case("rsqrt", lambda x: x**-0.5, X),
    case("scale", lambda x: 2 * (x + 3), X, scale=2.0, bias=3.0, bias_after_scale=False),
    case("clip", lambda x: np.clip(x, -0.3, 0.4), SIGNED, min=-0.3, max=0.4),
    case("cast", lambda x: (9 * x).astype("int32"), SIGNED, call=lambda x: sd.cast(9 * x, "int32"), smooth=False),
    case("detach", np.copy, X, smooth=False),
    *(
        case(op, getattr(np, op), X.round(1), ROW.round(1), smooth=False)
        for op in ["equal", "not_equal", "less_equal", "greater_equal"]
    ),
    case("less_than", np.less, X, ROW, smooth=False),
    case("greater_than", np.greater, X, ROW, smooth=False),
    *(
        boolean(f"{kind}_{op}", getattr(np, f"logical_{op}"))
        for kind in ("logical", "bitwise")
        for op in ("and", "or", "xor")
    ),
    *(boolean(op, np.logical_not, 1) for op in ("logical_not", "bitwise_not")),
    *(boolean(op, getattr(np, op), 1) for op in ("any", "all")),
    *(case(op, getattr(np, op), SPECIAL, smooth=False) for op in ("isnan", "isinf", "isfinite")),
    case("where", lambda x, y: np.where(x > y, x * x, y), X, ROW, call=lambda x, y: sd.where(x > y, x * x, y)),
    creation("zeros", np.zeros((2, 3)), [2, 3]),
    creation("ones", np.ones(2), [2]),
    creation("full", np.full((2, 1), 0.5), [2, 1], 0.5),
    creation("eye", np.eye(2, 3), 2, 3),
    creation("arange", np.arange(7, 0, -2), 7, 0, -2),
    creation("arange", np.arange(0, 1, 0.3), 0, 1, 0.3),
    creation("linspace", np.linspace(-1, 2, 5), -1, 2, 5),
    case("zeros_like", np.zeros_like, X),
    case("ones_like", np.ones_like, X),
    case("full_like", lambda x: np.full_like(x, 3), X, fill_value=3),
    case("numel", np.size, X, smooth=False),
    *(
        case(op, lambda x, op=op, axis=axis: getattr(np, op)(x, axis, keepdims=True), CUBE, axis=axis, keepdim=True)
        for op in ["sum", "mean", "max", "min", "amax", "amin"]
        for axis in (None, 1, (0, -1))
    ),
    case("var", lambda x: x.var(1, ddof=1), CUBE, axis=1),
    case("std", np.std, CUBE, unbiased=False),
    *(case("logsumexp", lambda x, a=a: scipy.special.logsumexp(x, a), CUBE, axis=a) for a in (None, 1)),
    *(case("norm", lambda x, p=p: np.linalg.norm(x, p, 1), SIGNED, p=p, axis=1) for p in (2, 1, 3, np.inf, -np.inf)),
    case("norm", np.linalg.norm, CUBE),
    case("reshape", lambda x: x.reshape(2, 6, 2), CUBE, shape=[0, -1, 2]),
    case("flatten", lambda x: x.reshape(2, 12), CUBE, start_axis=1),
    case("squeeze", np.squeeze, COLUMN, axis=[0, 1]),
    case("unsqueeze", lambda x: x[None, :, :, None], X, axis=[0, -1]),
    case("transpose", lambda x: x.transpose(1, 2, 0), CUBE, perm=[1, 2, 0]),
    case("t", np.transpose, X),
    *FOURIER,
    *(case(op, lambda x: np.broadcast_to(x, (2, 3, 5)), COLUMN, shape=[2, -1, 5]) for op in ("expand", "broadcast_to")),
    *(case("tile", lambda x, n=n: np.tile(x, n), X, repeat_times=n) for n in ([2], [2, 1, 3])),
    case("concat", lambda x, y: np.hstack([x, y, x]), X, COLUMN, call=lambda x, y: sd.concat([x, y, x], -1)),
    case("stack", lambda x, y: np.stack([x, y], 1), X, Y, call=lambda x, y: sd.stack([x, y], 1)),
    case("split", lambda x: x[:, 1:3], X, call=lambda x: sd.split(x, [1, -1, 1], 1)[1]),
    case("unstack", lambda x: x[:, 2], X, call=lambda x: sd.unstack(x, 1)[2]),
    case("flip", lambda x: x[::-1, :, ::-1], CUBE, axis=[0, 2]),
    case("roll", lambda x: np.roll(x, (1, -5), (0, 1)), X, shifts=(1, -5), axis=(0, 1)),
    case("roll", lambda x: np.roll(x, 5), X, shifts=5),
    case("tril", lambda x: np.tril(x, -1), CUBE, diagonal=-1),
    case("triu", np.triu, X),
    *map(indexing, [1, np.s_[-1, 2, 3], np.s_[..., ::-2], np.s_[:, None, 1:9], np.s_[:, 2:1], np.s_[[1, 1, -2]]]),
    *map(
        indexing,
        [np.s_[:, [[0], [2]], [1, -1, 1]], np.s_[[0, 1], :, [3, 0]], np.s_[1, :, [3, 0]], np.s_[None, :, 0, [1, 2]]],
    ),
    case("gather", lambda x: x[:, [3, 0, 3, -1]], X, index=[3, 0, 3, -1], axis=1),
    case("gather", lambda x: x[2], X, index=np.array(2)),
    case("index_select", lambda x: x[[2, 2]], X, index=[2, 2]),
    *(case("matmul", np.matmul, *pair) for pair in [(X, TALL), (ROW, TALL), (X, ROW), (ROW, ROW), (CUBE, TALL[None])]),
    case("matmul", lambda x, y: x.T @ y.T, TALL, X, transpose_x=True, transpose_y=True),
    case("mm", np.matmul, X, TALL),
    case("dot", lambda x, y: (x * y).sum(1), X, Y),
    case("outer", np.outer, ROW, COLUMN),
    einsum("bij,jk,bik->b", CUBE, TALL, CUBE[..., :2]),
    einsum("ii->i", X[:, :3]),
    einsum("...j,jk", CUBE, TALL),
    einsum("ij,ij->j", X, COLUMN),
    einsum("ijk->ki", CUBE),
    case("linear", lambda x, w, b: x @ w + b, X, TALL, ROW[:2]),
    case("complex", lambda x, y: np.stack([x, y + 0 * x], -1), X, ROW, call=lambda x, y: sd.as_real(sd.complex(x, y))),
    case("polar", lambda x, y: x * np.sin(y), X, Y, call=lambda x, y: sd.imag(sd.polar(x, y))),
    case("real", lambda x: np.cos(x), X, call=lambda x: sd.real(sd.exp(1j * x))),
    case("imag", lambda x: np.sin(x), X, call=lambda x: sd.imag(sd.exp(1j * x))),
    case("conj", lambda x: -2 * x, X, call=lambda x: sd.imag(sd.conj(2j * x))),
    case("angle", np.arctan2, SIGNED, X, call=lambda y, x: sd.angle(x + 1j * y)),
    case("as_real", lambda x: np.stack([-x, x], -1), X, call=lambda x: sd.as_real(x * (1j - 1))),
    case("as_complex", lambda x: np.hypot(*x.T), TALL, call=lambda x: abs(sd.as_complex(x))),
    case("sigmoid", scipy.special.expit, SIGNED),
    case("relu", lambda x: np.maximum(x, 0), SIGNED),
    case("leaky_relu", lambda x: np.maximum(x, x / 10), SIGNED, negative_slope=0.1),
    case("elu", lambda x: np.where(x > 0, x, 2 * np.expm1(x)), SIGNED, alpha=2.0),
    case("softplus", lambda x: np.log1p(np.exp(2 * x)) / 2, SIGNED, beta=2),
    case("silu", lambda x: x / (1 + np.exp(-x)), SIGNED),
    case("gelu", lambda x: x / 2 * (1 + scipy.special.erf(x / np.sqrt(2))), SIGNED),
    case("gelu", gelu_by_tanh, SIGNED, approximate=True),
    case("softmax", lambda x: scipy.special.softmax(x, 1), CUBE, axis=1),
    case("log_softmax", lambda x: scipy.special.log_softmax(x, -1), X),
    case("mse_loss", lambda x, y: np.mean((x - y) ** 2), X, Y),
    case("conv1d", lambda x, w: np.einsum("ncpk,ock->nop", in_pairs(x), w), CUBE[:1], CUBE[..., :2], stride=2),
    case("conv1d_transpose", lambda x, w: np.convolve(x[0, 0], w[0, 0])[None, None], CUBE[:1, :1], CUBE[1:, :1, :3]),
    case("avg_pool1d", lambda x: in_pairs(x).mean(-1), CUBE[:1], kernel_size=2),
    case("max_pool1d", lambda x: in_pairs(x).max(-1), CUBE[:1], kernel_size=2),
    case("interpolate", lambda x: in_pairs(x).mean(-1), CUBE[:1], size=[2], mode="linear"),
    case("upsample", lambda x: x.repeat(2, 2).repeat(2, 3), CUBE[None, :1, :2], scale_factor=2),
]
