"""Keys, and the raw numbers that come of one. A key is an int64 without axes, so it goes wherever an array does."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.frontend.conversion import plain
from staticad.frontend.program import default_main_program, trace_for
from staticad.frontend.ufuncs import as_numpy, kind_of
from staticad.frontend.values import Kind, Value
from staticad.ir import FLOAT64, INT64
from staticad.numpy._mirror import Traced, as_traced
from staticad.ops import Original, auxiliary, sampling
from staticad.random._samplers import sampler, shape_for

_ROOT = 0x243F6A8885A308D3  # All keys descend from this one. Any number would do; these are digits of pi.
_SMALLEST = 2.0**-54  # Half a step of the uniform numbers.


def _one_integer(name: str, x: Any) -> Any:
    if kind_of(x) != "i" or x.ndim:
        remedy = "map over several with func.vmap" if kind_of(x) == "i" else "make a key with random.key(seed)"
        raise TypeError(f"{name} must be one integer, got {x._node.type}; {remedy}")
    return x.astype(INT64)


def _drawn(op: Original[..., Any], key: Any, shape: Any) -> Any:
    """One of the ops that otherwise get a new key at each run."""
    node = op.record({"shape": plain(shape), "dtype": FLOAT64, "key": _one_integer("the key", key)._node})
    return (trace_for() or default_main_program()).new_handle(Value(node, Kind.ARRAY), op.name)


def fractions(key: Any, shape: Any) -> Any:
    """Uniform on [0, 1)."""
    return _drawn(sampling.rand, key, shape)


def inner_fractions(key: Any, shape: Any) -> Any:
    """Uniform on (0, 1), so that logarithms and quantiles are finite."""
    return np.maximum(fractions(key, shape), _SMALLEST)


def normals(key: Any, shape: Any) -> Any:
    return _drawn(sampling.randn, key, shape)


def folded(key: Any, number: Any) -> Any:
    return as_numpy(auxiliary.fold_in, _one_integer("the key", key), _one_integer("the data", as_traced(number)))


def bits(key: Any, shape: Any) -> Any:
    """Integers from 0 to below 2**63. One draw has only 53 bits, with which a long chain of keys would repeat."""
    high, low = (fractions(folded(key, -1 - half), shape) for half in range(2))
    return (high * 2.0**31).astype(INT64) * 2**32 + (low * 2.0**32).astype(INT64)


@sampler
def key(seed: Traced) -> Any:
    """The key for an integer `seed`. Keys of different seeds give unrelated numbers."""
    return bits(folded(as_traced(_ROOT), _one_integer("the seed", seed)), ())


PRNGKey = key


@sampler
def split(key: Traced, num: Any = 2) -> Any:
    """An array of new keys, unrelated to each other and to `key`. `num` is its length or its shape."""
    return bits(key, shape_for(num))


@sampler
def fold_in(key: Traced, data: Traced) -> Any:
    """A new key for each integer `data`, such as the number of a step."""
    return bits(folded(key, data), ())
