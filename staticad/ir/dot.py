"""Pictures of graphs, in Graphviz's DOT language and as SVG."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

from staticad.ir.graph import INPUT, Graph, result
from staticad.ir.node import Node

_LONGEST_LINE = 60
_SECONDS_TO_DRAW = 10
_STYLE = [
    'graph [fontname="Helvetica", fontsize=10, labeljust=l, style=rounded, color=gray60]',
    'node [fontname="Helvetica", fontsize=10, shape=box, style="rounded,filled", fillcolor=white]',
    'edge [fontname="Helvetica", fontsize=9, color=gray30, arrowsize=0.7]',
]


def to_dot(nodes: Sequence[Node], names: Mapping[Node, str], updates: Mapping[Node, Node]) -> str:
    """The sorted `nodes`, with a dashed edge from the new value of each input in `updates` back to that input."""
    drawing = _Drawing()
    ids = drawing.add(nodes, names, {})
    drawing.edges += [f"{ids[new]} -> {ids[x]} [style=dashed, constraint=false]" for x, new in updates.items()]
    return "\n".join(["digraph program {", *(f"  {line}" for line in (*_STYLE, *drawing.boxes, *drawing.edges)), "}\n"])


def to_svg(dot: str) -> str | None:
    """None if Graphviz is not installed, or fails, or takes too long."""
    import shutil  # These are slow to import.
    import subprocess

    command = shutil.which("dot")
    if command is None:
        return None
    try:
        done = subprocess.run(
            [command, "-Tsvg"], input=dot, capture_output=True, encoding="utf-8", timeout=_SECONDS_TO_DRAW, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout


class _Drawing:
    """Edges are kept apart from boxes, since one inside a cluster would pull both of its ends in."""

    def __init__(self) -> None:
        self.boxes: list[str] = []
        self.edges: list[str] = []
        self._numbers: Iterator[int] = itertools.count()

    def add(self, nodes: Sequence[Node], names: Mapping[Node, str], outer: Mapping[Node, str]) -> dict[Node, str]:
        """Draw `nodes`, and give the identifier of each. Those in `outer` have been drawn already."""
        ids = dict(outer)
        for node in nodes:
            if node in ids:
                continue
            ids[node] = own = f"n{next(self._numbers)}"
            fill = ", fillcolor=lightblue" if node.op is INPUT else ""
            self.boxes.append(f"{own} [label={_quoted(_label(node, names.get(node)))}{fill}]")
            bodies: Sequence[Graph] = node.op.shown(node).get("bodies", ())
            operands = [ids[x] for x in node.inputs]
            count = len(operands) - node.attrs.get("captured", 0)
            for position, operand in enumerate(operands[:count]):
                self.edges.append(f"{operand} -> {own} [label={position}]" if count > 1 else f"{operand} -> {own}")
            for position, body in enumerate(bodies):
                self._add_body(body, f"{node.op.name}: body {position}", operands[count:], own)
        return ids

    def _add_body(self, body: Graph, title: str, captured: Sequence[str], owner: str) -> None:
        binders = body.inputs[: len(body.inputs) - len(captured)]
        outer = dict(zip(body.inputs[len(binders) :], captured, strict=True))
        self.boxes.append(f"subgraph cluster_{next(self._numbers)} {{ label={_quoted([title])}")
        ids = self.add([*binders, *body.nodes], {x: f"argument {i}" for i, x in enumerate(binders)}, outer)
        self.boxes.append("}")
        self.edges += [f"{ids[y]} -> {owner} [style=dotted]" for y in body.outputs]


def _label(node: Node, name: str | None) -> list[str]:
    types = ", ".join(map(str, node.types))
    if node.op is INPUT:
        return [name or node.attrs["name"], types]
    if node.op is result:
        lines = [f"result {node.attrs['index']}"]
    else:
        shown = {key: value for key, value in node.op.shown(node).items() if key not in ("bodies", "captured")}
        lines = [node.op.name, *(f"{key}={value}" for key, value in shown.items())]
    return [*lines, f"{name}: {types}" if name else types]


def _quoted(lines: Sequence[str]) -> str:
    """Graphviz gives a meaning to backslashes, quotes and HTML's entities, and SVG cannot hold control characters."""

    def escaped(line: str) -> str:
        line = line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 3]}..."
        visible = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
        return visible.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")

    return '"' + "\\n".join(map(escaped, lines)) + '"'
