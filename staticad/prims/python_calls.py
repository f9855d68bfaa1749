"""Calling the user's own NumPy code from inside a program."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.ir import Array, Attrs, Dim, Node, TensorType, show_shape, sizes
from staticad.prims.base import Primitive, Tangents


class PyFunc(Primitive):
    """`function` gives arrays of `shapes` and `dtypes`. It is called once for each position on the `lead` axes."""

    multiple_results = True
    on_host = True
    is_pure = False

    def infer(self, *inputs: Node, **attrs: Any) -> list[TensorType]:
        pairs = zip(attrs["shapes"], attrs["dtypes"], strict=True)
        return [TensorType((*attrs["lead"], *shape), dtype) for shape, dtype in pairs]

    def batch(self, size: Dim, attrs: Attrs) -> Attrs:
        return {**attrs, "lead": (size, *attrs["lead"])}

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        name = getattr(attrs["function"], "__name__", "the function")
        outs = [np.empty(sizes.evaluate_all(shape, {}), dtype) for shape, dtype in self.infer(**attrs)]
        for at in np.ndindex(*attrs["lead"]):
            # The copies are the function's to keep or to change.
            given = attrs["function"](*(np.array(x[at], order="C") for x in arrays))
            values = given if isinstance(given, tuple | list) and attrs["several"] else [given]
            if len(values) != len(outs):
                raise ValueError(f"py_func: {name} must return {len(outs)} arrays, got {len(values)}")
            if any(hasattr(value, "mask") and np.ma.is_masked(value) for value in values):
                raise ValueError(f"py_func: {name} returned masked elements, which would count; use filled()")
            for out, shape, value in zip(outs, attrs["shapes"], map(np.asarray, values), strict=True):
                if value.shape != shape or not np.can_cast(value.dtype, out.dtype, "same_kind"):
                    raise ValueError(
                        f"py_func: {name} must return {TensorType(shape, out.dtype)},"
                        f" got {value.dtype}{show_shape(value.shape)}"
                    )
                out[at] = value
        return outs

    def jvp(self, node: Node, tangents: Tangents) -> Node | None:
        raise TypeError(
            "py_func has no derivative; give it a backward_func, or a rule with func.custom_jvp or func.custom_vjp"
            f"\n  {node.source}"
        )

    def shown(self, node: Node) -> Attrs:
        return {"function": getattr(node.attrs["function"], "__name__", "?")}


py_func = PyFunc("py_func")
