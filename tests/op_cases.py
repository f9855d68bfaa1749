"""A row for every op: how to call it, and a reference that never calls staticad."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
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


def case(op, reference, *arrays, call=None, smooth=True, **attrs):
    function = call or getattr(sd, op, None) or getattr(F, op)
    return Case(op, lambda *xs: function(*xs, **attrs), reference, arrays, smooth)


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

CASES = [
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
]
