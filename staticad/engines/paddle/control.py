"""Loops and branches, as Paddle's `while_loop` and `cond`. Each passes the emitter's `status` along."""

from __future__ import annotations

from functools import partial

import paddle

from staticad import prims
from staticad.engines.paddle.emitter import KERNELS, Emitter
from staticad.engines.paddle.packing import packed, unpacked
from staticad.engines.paddle.values import Value, literal
from staticad.ir import INT64, Graph, Node, sizes
from staticad.transforms import control
from staticad.transforms.control.loops import LoopParts


def _cond(emitter: Emitter, node: Node, *operands: Value) -> list[Value]:
    def side(body: Graph) -> list[Value]:
        inner = emitter.branch()
        values = inner.call(body, operands)
        return [*(packed(y, type.dtype) for y, type in zip(values, node.types, strict=True)), inner.status.clone()]

    *flats, emitter.status = paddle.static.nn.cond(operands[0], *(partial(side, body) for body in node.attrs["bodies"]))
    return [unpacked(emitter, flat, type) for flat, type in zip(flats, node.types, strict=True)]


def _loop(emitter: Emitter, node: Node, *operands: Value) -> list[Value]:
    [body], tape, reverse, n = (node.attrs[key] for key in ("bodies", "tape", "reverse", "carries"))
    count, carries, stacks, captured = LoopParts.of(operands, node.attrs)
    binders, stacked = LoopParts.of(body.inputs, node.attrs), node.types[n:]
    sources = [packed(stack, x.dtype) for stack, x in zip(stacks, binders.slices, strict=True)]
    zero, one = emitter.size(0), emitter.size(1)

    def goes_on(done: Value, status: Value, *flats: Value) -> Value:
        # After a failure the values mean nothing, and might keep a loop going for ever.
        wanted = (done < count) & (status <= zero)
        return wanted if tape is None else wanted & unpacked(emitter.branch(), flats[0], node.types[0])

    def step(done: Value, status: Value, *flats: Value) -> list[Value]:
        inner, index = emitter.branch(), count - one - done if reverse else done
        inner.status = status
        if tape is not None and stacked:
            inner.fail_if(done >= inner.size(node.attrs["length"]), partial(control.TapeFull, tape))
        own = [unpacked(inner, flat, x.type) for flat, x in zip(flats, binders.carries, strict=False)]
        slices = [
            unpacked(inner, flat, x.type, index * inner.size(sizes.product(x.shape)))
            for flat, x in zip(sources, binders.slices, strict=True)
        ]
        values = inner.call(body, [index, *own, *slices, *captured])
        following = [packed(y, x.dtype) for y, x in zip(values, binders.carries, strict=False)]
        grown = [
            paddle.concat([paddle.flatten(y), flat] if reverse else [flat, paddle.flatten(y)])
            for y, flat in zip(values[n:], flats[n:], strict=True)
        ]
        return [done + one, inner.status.clone(), *following, *grown]

    initial = [
        *(packed(value, x.dtype) for value, x in zip(carries, binders.carries, strict=True)),
        *(literal([0], type.dtype) for type in stacked),
    ]
    _, emitter.status, *flats = paddle.static.nn.while_loop(
        goes_on, step, [literal(0, INT64), emitter.status.clone(), *initial]
    )
    results = [unpacked(emitter, flat, type) for flat, type in zip(flats, node.types[:n], strict=False)]
    for flat, type in zip(flats[n:], stacked, strict=True):  # The rows past the last step are still missing.
        rest = emitter.value(prims.full((sizes.product(type.shape) + 1,), 0, type.dtype))
        results.append(unpacked(emitter, paddle.concat([flat, rest]), type, zero if reverse else one))
    return results


KERNELS |= {control.cond: _cond, control.loop: _loop}
