"""Which nodes of a traced right-hand side move with the time and the state, and which of those can be reached."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from staticad.ir import INPUT, Node, depending_on, toposort
from staticad.ops import arithmetic
from staticad.transforms import blocks

STACKING = (blocks.vmap, blocks.scan)
_GATED = (blocks.cond, blocks.checkpoint)  # Their one binder is a token, which carries no value.
OPEN_BLOCKS = (*STACKING, *_GATED)  # In the others, a switch has no fixed number of levels, or has a rule beside it.


class TracedSlope:
    """`outputs` are the slope and then the events, as functions of the placeholders `t` and `y`.

    `modelled` has the moving nodes that derivatives see, in order: neither a solver's search, nor what is detached.
    """

    def __init__(self, outputs: Sequence[Node], t: Node, y: Node) -> None:
        self.outputs, self.t, self.y = outputs, t, y
        self.nodes = toposort(outputs, lambda x: x.inputs if x.serial > min(t.serial, y.serial) else ())
        self.scopes, self.moving = _scopes(self.nodes), self.reached_by([t, y])
        read = toposort(outputs, lambda x: _modelled_by(x) if x in self.moving else ())
        self.modelled = [node for node in read if node in self.moving]
        self._closed: set[Node] = set()
        for node in reversed(self.nodes):
            if isinstance(node.op, blocks.Block) and (node.op not in OPEN_BLOCKS or not self.is_open(node)):
                self._closed.update(blocks.binders_of([node]))

    def is_open(self, node: Node) -> bool:
        """Whether its values can be passed out of all the blocks around it."""
        return self._closed.isdisjoint(self.scopes.get(node, ()))

    def variables(self) -> list[Node]:
        """The floating-point values from outside that are no constants."""
        outer = (x for x in self.nodes if x.serial < min(self.t.serial, self.y.serial))
        return [x for x in outer if any(type.dtype.kind in "fc" for type in x.types) and is_variable(x)]

    def reached_by(self, roots: Collection[Node]) -> set[Node]:
        """The `roots` and what depends on them, in the bodies of blocks too."""
        first = min(self.t.serial, self.y.serial)
        reached = {*roots, *depending_on(roots, self.outputs, first)}
        for node in reversed(self.nodes):  # A block comes after those inside it.
            if node in reached and isinstance(node.op, blocks.Block) and node.op not in _GATED:
                binders = blocks.binders_of([node])
                reached.update(binders, depending_on(binders, node.inputs))
        return reached

    def behind(self, nodes: Iterable[Node]) -> set[Node]:
        """The `nodes`, and the moving ones that they are computed from."""
        own = {x: block for block in self.nodes if block.op not in _GATED for x in blocks.binders_of([block])}

        def operands(x: Node) -> Sequence[Node]:
            return () if x not in self.moving else own[x].inputs if x in own else x.inputs

        return set(toposort(nodes, operands))


def is_variable(x: Node) -> bool:
    """Whether it depends on an input or a state."""
    return any(node.op is INPUT for node in toposort([x]))


def _scopes(nodes: Sequence[Node]) -> dict[Node, set[Node]]:
    """For each node that has a value only inside some loop, map or branch, the binders that it needs."""
    scopes: dict[Node, set[Node]] = {x: {x} for x in blocks.binders_of(nodes)}
    for node in nodes:
        if needed := set().union(*(scopes.get(x, ()) for x in node.inputs)).difference(blocks.binders_of([node])):
            scopes[node] = needed
    return scopes


def _modelled_by(node: Node) -> Sequence[Node]:
    if node.op is blocks.implicit:
        return blocks.parts_of(node.inputs, node.attrs)[1][1].outputs
    if node.op in (blocks.custom_jvp, blocks.custom_vjp):
        own, [function, *_] = blocks.parts_of(node.inputs, node.attrs)
        first = min(x.serial for x in function.binders)
        read = set(toposort(function.outputs, lambda x: x.inputs if x.serial > first else ()))
        return [*function.outputs, *(x for x, binder in zip(own, function.binders, strict=True) if binder in read)]
    return () if node.op is arithmetic.detach else node.inputs
