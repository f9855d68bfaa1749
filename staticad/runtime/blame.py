"""Tracing a NaN or inf in a result back to the op that made it.

The run is repeated op by op, with each float as the real part of a complex number. The imaginary part is the number
of the op that is to blame for it, or zero. So it follows its element through every move, and a masked one is dropped.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from staticad import prims
from staticad.engines import Runner, off_gpu
from staticad.engines.reference import kernel_of
from staticad.ir import INPUT, Array, DType, Graph, Node, result, sizes
from staticad.transforms.control import TapeFull, is_tape
from staticad.transforms.sequencing import communicates
from staticad.transforms.sizing import substitute_attrs, symbols_in

_MOVES = (prims.concat, prims.gather, prims.select)


def checking(runner: Runner, graph: Graph, lengths: Mapping[str, int], names: Sequence[str]) -> Runner:
    """`runner`, raising FloatingPointError if an output, called by one of `names`, is not finite."""

    def run(arrays: Sequence[Array]) -> list[Array]:
        results = runner(arrays)
        for position, value in enumerate(map(off_gpu, results)):
            if not np.isfinite(value).all():
                at = tuple(map(int, np.argwhere(~np.isfinite(value))[0]))
                given = list(map(off_gpu, arrays))
                cause = "" if any(map(communicates, graph.nodes)) else _Blame(lengths).cause(graph, given, position, at)
                raise FloatingPointError(f"{names[position]} has {value[at]} at index {list(at)}{cause}")
        return results

    return run


def _carrier(dtype: DType) -> Any:
    return complex if dtype.kind == "f" else dtype


def _plain(value: Array, dtype: DType) -> Array:
    return np.asarray(value.real, dtype)


class _Blame:
    def __init__(self, lengths: Mapping[str, int]) -> None:
        self._lengths = dict(lengths)
        self._numbers: dict[Node, int] = {}

    def cause(self, graph: Graph, arrays: Sequence[Array], position: int, at: tuple[int, ...]) -> str:
        self._lengths |= dict.fromkeys(filter(is_tape, symbols_in(graph.all_nodes())), 1)
        inputs = [self._tagged(x, array, 0) for x, array in zip(graph.inputs, arrays, strict=True)]
        while True:
            try:
                with np.errstate(all="ignore"):
                    number = int(self._run(graph, inputs)[position][at].imag)
                break
            except TapeFull as full:
                self._lengths[full.symbol] *= 2
        if not number:
            return ", but not when it is computed op by op: a sum overflows in one order only"
        node = list(self._numbers)[number - 1]
        if node.op is INPUT:
            return f", which comes from the value of {node.attrs['name']!r}"
        name, source = node.op.name.removesuffix("_p"), node.source
        within = f", in {source.role}" if source and source.role not in ("", name) else ""
        return f", which was made by {name}{within}\n  {source}"

    def _tagged(self, node: Node, value: Any, inherited: Any) -> Array:
        value = np.asarray(value)
        if value.dtype.kind != "f":
            return np.asarray(value)
        tagged: Array = value.astype(complex)
        own = self._numbers.setdefault(node, len(self._numbers) + 1)
        tagged.imag = np.where(np.isfinite(value), 0, np.where(inherited, inherited, own))
        return tagged

    def _run(self, graph: Graph, inputs: Sequence[Array]) -> list[Array]:
        values: dict[Node, Any] = dict(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            if node.op is not INPUT:
                values[node] = self._step(node, [values[x] for x in node.inputs])
        return [values[y] for y in graph.outputs]

    def _step(self, node: Node, operands: Sequence[Any]) -> Any:
        op = node.op
        if isinstance(op, prims.Structured):
            bodies = [functools.partial(self._run, body) for body in node.attrs["bodies"]]
            types = [(sizes.evaluate_all(shape, self._lengths), _carrier(dtype)) for shape, dtype in node.types]
            return op.evaluate(
                *operands, **{**substitute_attrs(node.attrs, self._lengths), "bodies": bodies, "types": types}
            )
        kernel = kernel_of(node, self._lengths)
        if op is result or op in _MOVES or isinstance(op, prims.View):
            return np.asarray(kernel(*operands))
        value = kernel(*(_plain(value, x.dtype) for value, x in zip(operands, node.inputs, strict=True)))
        if op.multiple_results:
            inherited = max((x.imag.max(initial=0) for x in operands), default=0)
            return [self._tagged(node, part, inherited) for part in value]
        value = np.asarray(value, node.dtype)
        return self._tagged(node, value, 0 if np.isfinite(value).all() else self._inherited(node, operands, value.ndim))

    def _inherited(self, node: Node, operands: Sequence[Array], ndim: int) -> Any:
        """For each element, the blame of an operand's element that it is computed from."""
        if not isinstance(node.op, prims.Primitive):
            return max(x.imag.max(initial=0) for x in operands)
        labels, blame = node.op.labels(node), np.zeros([1] * ndim)
        for x, own in zip(operands, labels.inputs, strict=True):
            kept = [axis for axis, label in enumerate(own) if label is not None and label in labels.output]
            places = [labels.output.index(own[axis]) for axis in kept]
            worst = np.max(x.imag, prims.other_axes(x.ndim, kept), initial=0).transpose(np.argsort(places))
            blame = np.where(blame, blame, np.expand_dims(worst, prims.other_axes(ndim, places)))
        return blame
