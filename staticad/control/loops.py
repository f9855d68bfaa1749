"""`scan` and `while_loop`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from staticad import tree
from staticad.control.matching import adapted, is_number, matched, predicate
from staticad.frontend.cells import Cell
from staticad.frontend.conversion import plain
from staticad.frontend.frames import Frame
from staticad.frontend.program import Program, program_guard
from staticad.frontend.tracing import FLAG, Recording, commit, variable
from staticad.frontend.variable import at_user_line
from staticad.func._application import Nodes
from staticad.func._arguments import checked_function
from staticad.func._switches import JIT_IS_OFF
from staticad.ir import INT64, Body, Dim, Node, TensorType, placeholder, show_shape, sizes
from staticad.ops import auxiliary
from staticad.ops.arguments import shape_of
from staticad.runtime.staging import program_of, staged
from staticad.transforms import blocks
from staticad.transforms.control.flows import slice_of

_CARRY_CHANGES = "the carry enters a step as {}, but leaves it as {}"


class _Step(NamedTuple):
    """A traced step. The carries are the user's, then the states that it writes."""

    carry: Nodes
    cells: Sequence[Cell]
    initial: Sequence[Node]
    body: Body
    others: Nodes

    def finished(self, program: Program, finals: Sequence[Node]) -> Any:
        count = len(self.carry.leaves)
        commit(program, self.cells, finals[count : len(self.initial)])
        return self.carry.holding([variable(program, y) for y in finals[:count]])


def _trace_step(what: str, program: Program, step: Callable[[Any, Any], Any], init: Any, stacks: Nodes) -> _Step:
    """`step(carry, slices)` gives a pair. A Python number in `init` takes the dtype that the step gives it."""
    with at_user_line(what):
        carry, given = Nodes.of(program, init), tree.leaves(init)
        arrays = [x for x, leaf in zip(carry.leaves, given, strict=True) if not is_number(leaf)] + list(stacks.leaves)
        floats = [x.dtype for x in arrays if x.dtype.kind == "f"]
        if floats:
            guessed = [
                adapted(x, leaf, floats[0]) if type(leaf) is float else x
                for x, leaf in zip(carry.leaves, given, strict=True)
            ]
            carry = Nodes(carry.structure, guessed)
    for may_adapt in (True, False):
        index, own = placeholder(TensorType((), INT64)), [placeholder(x.type) for x in carry.leaves]
        slices, recording = list(map(slice_of, stacks.leaves)), Recording(program, Frame(index=index))
        with recording.open():
            with at_user_line(what):
                arguments = [
                    like.holding([variable(program, x) for x in xs]) for like, xs in ((carry, own), (stacks, slices))
                ]
            value = step(*arguments)
            with at_user_line(what):
                if not isinstance(value, tuple | list) or len(value) != 2:
                    raise TypeError(f"the step must return a pair (carry, y), got {value!r}; y may be None")
                following, others = (Nodes.of(program, part) for part in value)
        with at_user_line(what):
            if may_adapt and following.structure == carry.structure:
                originals = Nodes.of(program, init).leaves
                wanted = [
                    adapted(x, leaf, y.dtype) if is_number(leaf) and not is_number(out) else now
                    for x, leaf, y, out, now in zip(
                        originals, given, following.leaves, tree.leaves(value[0]), carry.leaves, strict=True
                    )
                ]
                if [x.dtype for x in wanted] != [x.dtype for x in carry.leaves]:
                    carry = Nodes(carry.structure, wanted)
                    continue
            nodes = matched(following, tree.leaves(value[0]), carry, _CARRY_CHANGES)
            break
    with at_user_line(what):
        writes = recording.frame.writes
        states = {recording.frame.entries[cell]: placeholder(cell.node.type) for cell in writes}
        outputs = recording.outputs([*nodes, *writes.values(), *others.leaves], states)
        initial = [*carry.leaves, *map(program._value_of, writes)]
    return _Step(carry, list(writes), initial, Body([index, *own, *states.values(), *slices], outputs), others)


def _in_any_mode(what: str, build: Callable[..., Any], *trees: Any) -> Any:
    """Python's numbers stay numbers, so that they can take the dtype of what they meet."""
    leaves, structure = tree.flatten(trees)
    program = program_of(leaves)
    if program is not None:
        with program_guard(program):
            return build(program, *trees)
    arrays = {i: leaf for i, leaf in enumerate(leaves) if not is_number(leaf)}
    return staged(
        what,
        lambda program, given: build(program, *structure.unflatten(given.get(i, x) for i, x in enumerate(leaves))),
        arrays,
    )


def _length(shapes: Sequence[Sequence[Dim]], length: Any) -> Dim:
    if not all(shapes):
        raise ValueError("every array in xs needs a first axis to step along, but one has shape []")
    lengths = [*(shape[0] for shape in shapes), *(() if length is None else shape_of([plain(length)]))]
    if not lengths:
        raise ValueError("without xs, the number of steps must be given as length")
    if any(sizes.differ(lengths[0], n) for n in lengths):
        shown = [show_shape(tuple(shape)) for shape in shapes] + [f"length={length}"] * (length is not None)
        raise ValueError(f"the arrays in xs must have the same length, got {' and '.join(shown)}")
    return lengths[0]


def scan(step: Callable[[Any, Any], Any], init: Any, xs: Any = None, length: Any = None, reverse: bool = False) -> Any:
    """Apply `carry, y = step(carry, x)` to each `x` along the first axis of `xs`; give the last carry and the ys.

    All three are trees, and `xs` and `y` may be None. Without `xs`, `length` is the number of steps. With `reverse`
    the steps run from the end, and the ys stay in the order of `xs`. `step` is traced once, whatever the length.
    """
    with at_user_line("scan"):
        checked_function(step)

    def build(program: Program, init: Any, xs: Any) -> Any:
        with at_user_line("scan"):
            given = Nodes.of(program, xs)
            count = _length([x.shape for x in given.leaves], length)
            fitted = [auxiliary.fitted(x, (count, *x.shape[1:]), x.dtype) for x in given.leaves]
        traced = _trace_step("scan", program, step, init, Nodes(given.structure, fitted))
        n = len(traced.initial)
        types = [
            *(x.type for x in traced.initial),
            *(TensorType((count, *y.shape), y.dtype) for y in traced.others.leaves),
        ]
        with at_user_line("scan"):
            ys = blocks.scan(
                [*traced.initial, *fitted], [traced.body], types, carries=n, length=count, reverse=bool(reverse)
            )
            return traced.finished(program, ys), traced.others.holding([variable(program, y) for y in ys[n:]])

    if JIT_IS_OFF.get() and program_of(tree.leaves((init, xs))) is None:
        with at_user_line("scan"):
            count = sizes.evaluate(_length(list(map(np.shape, tree.leaves(xs))), length), {})
        if count:
            return _scan_in_python(step, init, xs, range(count)[:: -1 if reverse else 1])
    return _in_any_mode("scan", build, init, xs)


def _scan_in_python(step: Callable[[Any, Any], Any], carry: Any, xs: Any, order: range) -> Any:
    ys = {}
    for i in order:
        carry, ys[i] = step(carry, tree.map(operator.itemgetter(i), xs))
    return carry, tree.map(lambda *parts: np.stack(parts), *(ys[i] for i in sorted(ys)))


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> list[Any]:
    """Replace `loop_vars`, a list of trees, by `body(*loop_vars)` while `cond(*loop_vars)` holds, and give the last.

    It can be differentiated in every mode. For reverse mode, a tape keeps what changes in each step.
    """
    with at_user_line("while_loop"):
        checked_function(cond), checked_function(body)
        if not isinstance(loop_vars, list | tuple):
            raise TypeError(f"loop_vars must be a list or a tuple, got {type(loop_vars).__name__}")
        if not loop_vars:
            raise ValueError("loop_vars must not be empty")

    def advanced(values: list[Any]) -> list[Any]:
        new = body(*values)
        if len(values) == 1 and tree.flatten(new)[1] == tree.flatten(values[0])[1]:
            return [new]
        return list(new) if isinstance(new, list | tuple) else [new]

    def build(program: Program, init: list[Any]) -> Any:
        def holds(values: list[Any]) -> Any:
            go = cond(*values)
            with at_user_line("while_loop"):
                return variable(program, predicate(program, go))

        def step(values: list[Any], _: None) -> Any:
            new = advanced(values)
            with at_user_line("while_loop"):  # The condition should not be the first to meet a mistake.
                got, like = Nodes.of(program, new), Nodes.of(program, values)
                if got.structure != like.structure or any(
                    a.ndim != b.ndim for a, b in zip(got.leaves, like.leaves, strict=True)
                ):
                    matched(got, tree.leaves(new), like, _CARRY_CHANGES)
            return new, holds(new)

        first = holds(init)._node
        traced = _trace_step("while_loop", program, step, init, Nodes.of(program, None))
        (index, *carries), (*following, go) = traced.body
        with at_user_line("while_loop"):
            whole = Body([index, placeholder(FLAG), *carries], [go, *following])
            ys = blocks.while_loop([first, *traced.initial], [whole], [y.type for y in whole.outputs])
            return traced.finished(program, ys[1:])

    values = list(loop_vars)
    if not JIT_IS_OFF.get() or program_of(tree.leaves(values)) is not None:
        return list(_in_any_mode("while_loop", build, values))
    while cond(*values):
        values = advanced(values)
    return values
