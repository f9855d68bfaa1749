"""Functions with derivative rules of the user's own."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from staticad import tree
from staticad.frontend.frames import Frame
from staticad.frontend.program import Program
from staticad.frontend.tracing import Recording, commit, transforming, variable
from staticad.frontend.variable import at_user_line
from staticad.func._application import Nodes
from staticad.func._arguments import MismatchError, checked_function, positions
from staticad.ir import Body, Node, TensorType, placeholder, results
from staticad.ops import creation
from staticad.runtime.staging import program_of
from staticad.transforms import blocks
from staticad.transforms.recursion import recur

_DEEPEST_RULE = 8


class _Definition(NamedTuple):
    """A call whose rule is being traced. The same call inside that rule refers back to it, by `token`."""

    function: _Custom
    static: Sequence[Any]
    arguments: Nodes
    token: Node
    outputs: Nodes
    types: Sequence[TensorType]

    def covers(self, function: _Custom, static: Sequence[Any], arguments: Nodes) -> bool:
        same = all(
            a is b or (type(a) is type(b) and isinstance(a, int | float | str | tuple) and repr(a) == repr(b))
            for a, b in zip(self.static, static, strict=False)
        )
        return function is self.function and same and str(arguments) == str(self.arguments)


_open_rules: ContextVar[tuple[_Definition, ...]] = ContextVar("open_rules", default=())


class _Custom:
    _block: blocks.Block
    _how_to_define: str

    def __init__(self, f: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        with at_user_line(self._block.name):
            self._f, self._static = checked_function(f), sorted(positions("nondiff_argnums", nondiff_argnums))
        self._rule: Any = None
        self._name = getattr(f, "__name__", type(f).__name__)
        functools.update_wrapper(self, f, updated=())

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        program = program_of(tree.leaves((args, kwargs)))
        if program is None:
            return self._f(*args, **kwargs)
        what = self._block.name
        with transforming(program):
            with at_user_line(what):
                args = self._by_position(args, kwargs)
                static = [args[n] for n in self._static]
                arguments = Nodes.of(program, tuple(x for n, x in enumerate(args) if n not in self._static))
                for known in reversed(_open_rules.get()):
                    if known.covers(self, static, arguments):
                        nodes = results(recur.bind(*arguments.leaves, known.token, types=tuple(known.types)))
                        return known.outputs.holding([variable(program, y) for y in nodes[: len(known.outputs.leaves)]])
            return self._record(program, static, arguments) if arguments.leaves else self._f(*args)

    def _by_position(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        try:
            signature = inspect.signature(self._f, follow_wrapped=False)
        except ValueError:
            signature = inspect.signature(lambda *args: None)
        bound = signature.bind(*args, **kwargs)
        if kwargs or (isinstance(self._f, types.FunctionType) and "__signature__" not in vars(self._f)):
            bound.apply_defaults()
        if kwargs.keys() & bound.kwargs.keys():
            raise TypeError(f"a rule gets its arguments by position, but {self._name} takes some only by keyword")
        return bound.args

    def _merged(self, static: Sequence[Any], values: Sequence[Any]) -> list[Any]:
        merged = list(values)
        for n, x in zip(self._static, static, strict=True):
            merged.insert(n, x)
        return merged

    def _record(self, program: Program, static: Sequence[Any], arguments: Nodes) -> Any:
        what, recording = self._block.name, Recording(program, Frame())
        binders = [placeholder(x.type) for x in arguments.leaves]
        with recording.open():
            value = self._f(*self._merged(static, _holding(what, program, arguments, binders)))
            with at_user_line(what):
                outputs, writes = Nodes.of(program, value), recording.frame.writes
        with at_user_line(what):
            bodies = [Body(binders, recording.outputs([*outputs.leaves, *writes.values()]))]
        result_types, missing = [y.type for y in bodies[0].outputs], None
        if self._rule is None:
            missing = f"has no rule; give it one with {self._how_to_define}"
        elif len(_open_rules.get()) >= _DEEPEST_RULE:
            missing = f"is reached through rules that call new functions {_DEEPEST_RULE} deep, which is the limit"
        else:
            bodies.append(self._rule_body(program, static, arguments, outputs, result_types))
        with at_user_line(what):
            nodes = self._block(arguments.leaves, bodies, result_types, name=self._name, missing=missing)
            commit(program, list(writes), nodes[len(outputs.leaves) :])
        return _holding(what, program, outputs, nodes[: len(outputs.leaves)])

    def _rule_body(
        self, program: Program, static: Sequence[Any], arguments: Nodes, outputs: Nodes, types: Sequence[TensorType]
    ) -> Body:
        """What a rule writes to states is dropped: the function itself has written already."""
        recording, binders = Recording(program, Frame()), [placeholder(x.type) for x in arguments.leaves]
        seeds = [
            placeholder(type) for type in (types if self._block is blocks.custom_vjp else (x.type for x in binders))
        ]
        reset = _open_rules.set((*_open_rules.get(), _Definition(self, static, arguments, binders[0], outputs, types)))
        try:
            with recording.open():
                primals = _holding(self._block.name, program, arguments, binders)
                nodes = self._apply_rule(program, static, primals, seeds, arguments, outputs)
        finally:
            _open_rules.reset(reset)
        with at_user_line(self._block.name):
            if self._block is blocks.custom_jvp:
                nodes += [
                    creation.zeros.record({"shape": shape, "dtype": dtype}) for shape, dtype in types[len(nodes) :]
                ]
            return Body([*binders, *seeds], recording.outputs(nodes))

    def _apply_rule(
        self,
        program: Program,
        static: Sequence[Any],
        primals: Any,
        seeds: Sequence[Node],
        arguments: Nodes,
        outputs: Nodes,
    ) -> list[Node]:
        raise NotImplementedError

    def _pair(self, value: Any, of: str) -> Any:
        with at_user_line(self._block.name):
            if not isinstance(value, tuple | list) or len(value) != 2:
                raise TypeError(f"the rule of {self._name} must return a pair {of}, got {value!r}")
        return value


def _holding(what: str, program: Program, like: Nodes, nodes: Sequence[Node]) -> Any:
    with at_user_line(what):
        return like.holding([variable(program, x) for x in nodes])


class custom_jvp(_Custom):
    """`f`, with a forward rule of the caller's own, which `defjvp` sets. It serves every mode and order.

    The arguments at `nondiff_argnums` may be any objects. They are passed to the rule first.
    """

    _block, _how_to_define = blocks.custom_jvp, "defjvp"

    def defjvp(self, rule: Callable[..., Any]) -> Callable[..., Any]:
        """`rule(primals, tangents)` gives `(output, tangent)`. For reverse mode it must be linear in the tangents."""
        self._rule = checked_function(rule)
        return rule

    def defjvps(self, *rules: Callable[..., Any] | None) -> None:
        """For each argument, None or `rule(tangent, output, *primals)`, which gives its term of the tangent."""

        def rule(primals: Any, tangents: Any) -> Any:
            y = self(*primals)
            terms = [own(t, y, *primals) for own, t in zip(rules, tangents, strict=False) if own is not None]
            return y, tree.map(lambda y, *parts: sum(parts, y.zeros_like()), y, *terms)

        self.defjvp(rule)

    def _apply_rule(
        self,
        program: Program,
        static: Sequence[Any],
        primals: Any,
        seeds: Sequence[Node],
        arguments: Nodes,
        outputs: Nodes,
    ) -> list[Node]:
        tangents = _holding("custom_jvp", program, arguments, seeds)
        _, tangent = self._pair(self._rule(*static, primals, tangents), "(output, tangent)")
        with at_user_line("custom_jvp"):
            return outputs.fitted(program, tangent, f"the tangent from the rule of {self._name}", "its output")


class custom_vjp(_Custom):
    """`f`, with a reverse rule of the caller's own, which `defvjp` sets. A linear one serves forward mode too.

    The arguments at `nondiff_argnums` may be any objects. They are passed to `backward` first.
    """

    _block, _how_to_define = blocks.custom_vjp, "defvjp"

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` gives `(output, residuals)`.

        `bwd(residuals, cotangent)` gives a tuple of the arguments' cotangents, with None for a zero.
        """
        self._rule = checked_function(fwd), checked_function(bwd)

    def _apply_rule(
        self,
        program: Program,
        static: Sequence[Any],
        primals: Any,
        seeds: Sequence[Node],
        arguments: Nodes,
        outputs: Nodes,
    ) -> list[Node]:
        forward, backward = self._rule
        _, residuals = self._pair(forward(*self._merged(static, primals)), "(output, residuals)")
        pulled = backward(*static, residuals, _holding("custom_vjp", program, outputs, seeds[: len(outputs.leaves)]))
        with at_user_line("custom_vjp"):
            if not isinstance(pulled, tuple | list) or len(pulled) != len(primals):
                raise MismatchError(
                    f"bwd of {self._name} must return a tuple of {len(primals)} cotangents, got {pulled!r}"
                )

            def or_zeros(given: Any, primal: Any) -> Any:
                return tree.map(lambda x: x.zeros_like(), primal) if given is None else given

            filled = tree.map(or_zeros, tuple(pulled), primals, is_leaf=lambda x: x is None)
            return arguments.fitted(program, filled, f"the cotangents from the rule of {self._name}", "its arguments")
