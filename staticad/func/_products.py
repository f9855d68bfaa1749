"""Products of a function's Jacobian with vectors, and its Taylor series."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from staticad import tree
from staticad.engines import gpu_of, off_gpu
from staticad.frontend.inputs import to_tensor
from staticad.frontend.program import Program, program_guard
from staticad.frontend.tracing import transforming
from staticad.frontend.variable import at_user_line
from staticad.func._application import Application, Nodes
from staticad.func._arguments import MismatchError
from staticad.func._jit import cached
from staticad.runtime.staging import Compiled, as_argument, program_of, staged, trace
from staticad.transforms import requests


def _push(applied: Application, *tangents: Any) -> Any:
    with at_user_line(applied.what):
        primals = Nodes(applied.inputs.structure.child(1), applied.inputs.leaves)
        seeds = primals.fitted(applied.program, tangents, "the tangents", "the primals")
        nodes = applied.request(requests.jvp, applied.outputs.leaves, seeds)
    return applied.outputs.holding(applied.variables(nodes))


def _pull(applied: Application, cotangent: Any) -> Any:
    with at_user_line(applied.what):
        seeds = applied.outputs.fitted(applied.program, cotangent, "the cotangent", "the output")
        nodes = applied.request(requests.vjp, applied.outputs.leaves, seeds)
    return applied.inputs.holding(applied.variables(nodes))[1]


def _require_sequences(what: str, **given: Any) -> None:
    with at_user_line(what):
        for name, value in given.items():
            if not isinstance(value, tuple | list):
                raise TypeError(f"{name} must be a tuple with an item for each argument, got {type(value).__name__}")


def jvp(f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """`f(*primals)`, its derivative along `tangents`, and with `has_aux` its aux."""
    _require_sequences("jvp", primals=primals, tangents=tangents)

    def build(program: Program, primals: Any, tangents: Any) -> Any:
        applied = Application("jvp", program, f, primals, has_aux=has_aux)
        return applied.value(), _push(applied, *tangents), *[applied.aux] * has_aux

    return staged("jvp", build, primals, tangents)


def vjp(f: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """`f(*primals)`, the function from a cotangent of that to a tuple of the primals' cotangents, and any aux."""
    return _with_product("vjp", _pull, f, primals, has_aux)


def linearize(f: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """`f(*primals)`, the function from tangents of the primals to its derivative along them, and any aux."""
    return _with_product("linearize", _push, f, primals, has_aux)


def _with_product(what: str, product: Callable[..., Any], f: Callable[..., Any], primals: Any, has_aux: bool) -> Any:
    leaves, structure = tree.flatten(primals)
    program = program_of(leaves)
    if program is not None:
        with transforming(program):
            applied = Application(what, program, f, primals, has_aux=has_aux)

        def in_program(*seeds: Any) -> Any:
            with program_guard(program):
                return product(applied, *seeds)

        return applied.value(), in_program, *[applied.aux] * has_aux

    # The product has to see the arguments, closures, states and random draws of this very call.
    def first(program: Program, *xs: Any) -> Any:
        applied = Application(what, program, f, structure.unflatten(xs), has_aux=has_aux)
        return applied.value(), applied.aux

    arrays = [as_argument(what, leaf).copy() for leaf in leaves]
    traced = trace(what, first, arrays)
    compiled = Compiled(traced, arrays, adapts=True)
    value, aux = compiled(arrays, stored := compiled.stored())
    if all(gpu_of(x) is None for x in arrays):  # Otherwise a state on a GPU would leave the product there too.
        stored = list(map(off_gpu, stored))

    def again(program: Program, arrays: Any, stored: Any, seeds: Any) -> Any:
        def replay(*xs: Any) -> Any:
            return traced.inline(program, tree.leaves(xs), stored, writes=False)[0]

        return product(Application(what, program, replay, structure.unflatten(arrays), has_aux=False), *seeds)

    repeated = cached(lambda *trees: staged(what, again, *trees), is_off=None, adapts=True, what=what)
    return value, lambda *seeds: repeated(arrays, stored, seeds), *[aux] * has_aux


def jet(f: Callable[..., Any], primals: Sequence[Any], series: Sequence[Sequence[Any]]) -> Any:
    """Taylor mode. `series[i]` lists the derivatives of argument i along a curve, from the first on.

    Gives `f(*primals)`, and the same with each array replaced by the list of its derivatives along the curve.
    """
    _require_sequences("jet", primals=primals, series=series)
    with at_user_line("jet"):
        if len(series) != len(primals) or len(orders := {len(terms) for terms in series}) != 1:
            raise MismatchError("series must have a list for each argument, and all lists must have one length")
    [order] = orders

    def build(program: Program, primals: Any, series: Any) -> Any:
        with at_user_line("jet"):
            for primal, terms in zip(primals, series, strict=True):
                for term in terms:
                    Nodes.of(program, primal).fitted(program, term, "each term of a series", "its primal")

        def along(time: Any) -> Any:
            return f(
                *(
                    tree.map(lambda *terms: _polynomial(terms, time), x, *s)
                    for x, s in zip(primals, series, strict=True)
                )
            )

        applied = Application("jet", program, along, [0.0], has_aux=False)
        with at_user_line("jet"):
            one, derivatives = [to_tensor(1.0, "float64")._node], [applied.outputs.leaves]
            for _ in range(order):
                derivatives.append(applied.request(requests.jvp, derivatives[-1], one))
        terms = [applied.variables(nodes[1:]) for nodes in zip(*derivatives, strict=True)]
        return applied.value(), applied.outputs.holding(terms)

    return staged("jet", build, primals, series)


def _polynomial(derivatives: Sequence[Any], time: Any) -> Any:
    time, *derivatives = (x.astype(derivatives[0].dtype) for x in (time, *derivatives))
    total = derivatives[-1]
    for k in reversed(range(1, len(derivatives))):
        total = derivatives[k - 1] + total * (time / k)
    return total
