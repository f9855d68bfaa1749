"""Trees: nested tuples, lists, dicts and dataclasses, whose leaves are arrays. `None` is a tree with no leaves."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, dataclass_transform

import numpy as np

__all__ = ["dataclass", "flatten", "leaves", "map", "ravel", "unflatten"]

_NAMESPACE = "staticad"
_T = TypeVar("_T")


def flatten(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], Any]:
    """The leaves of `tree`, a dict's by sorted key, and the structure from which `unflatten` rebuilds it."""
    import optree  # Static programs never need it.

    return optree.tree_flatten(tree, is_leaf, namespace=_NAMESPACE)


def unflatten(structure: Any, leaves: Iterable[Any]) -> Any:
    """The tree of `structure` that holds `leaves`."""
    return structure.unflatten(leaves)


def leaves(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> list[Any]:
    """The leaves of `tree`, in the order of `flatten`."""
    return flatten(tree, is_leaf)[0]


def map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: Callable[[Any], bool] | None = None) -> Any:
    """The tree of `f(leaf, *others)`, where the others are at the same place in the trees `rest`."""
    own, structure = flatten(tree, is_leaf)
    try:
        others = [structure.flatten_up_to(other) for other in rest]
    except ValueError as error:
        raise ValueError(f"the trees must have the same structure: {error}") from None
    return structure.unflatten(f(*group) for group in zip(own, *others, strict=True))


def ravel(tree: Any) -> tuple[Any, Callable[[Any], Any]]:
    """All elements of the leaves in one vector, and the function that rebuilds the tree from such a vector.

    If the leaves differ in dtype, each gets its own back. If they do not, they take that of the vector.
    """
    given, structure = flatten(tree)
    arrays = [leaf if hasattr(leaf, "__array_function__") else np.asarray(leaf) for leaf in given]
    shapes, dtypes = [tuple(x.shape) for x in arrays], [x.dtype for x in arrays]
    edges = list(itertools.accumulate((x.size for x in arrays), initial=0))
    is_mixed = len(set(dtypes)) > 1

    def unravel(vector: Any) -> Any:
        if not hasattr(vector, "__array_function__"):
            vector = np.asarray(vector)
        are_known = all(isinstance(n, int) for n in (*vector.shape, edges[-1]))
        if vector.ndim != 1 or (are_known and len(vector) != edges[-1]):
            raise ValueError(f"the tree is rebuilt from a vector of {edges[-1]} elements, got shape {vector.shape}")
        rebuilt = []
        for (start, end), shape, dtype in zip(itertools.pairwise(edges), shapes, dtypes, strict=True):
            leaf = np.reshape(vector[start:end], shape)
            if is_mixed and dtype.kind != "c":
                leaf = np.real(leaf)
            rebuilt.append(leaf.astype(dtype if is_mixed else vector.dtype))  # A copy: solvers reuse their vectors.
        return structure.unflatten(rebuilt)

    return np.concatenate([np.ravel(x) for x in arrays]) if arrays else np.zeros(0), unravel


def register(cls: type, flattened: Callable[[Any], Any], rebuilt: Callable[[Any, Any], Any]) -> None:
    """Make instances of `cls` trees. `flattened` gives the children, what else `rebuilt` needs, and their names."""
    import optree

    optree.register_pytree_node(cls, flattened, rebuilt, path_entry_type=optree.GetAttrEntry, namespace=_NAMESPACE)


@dataclass_transform()
def dataclass(cls: type[_T] | None = None, /, **options: Any) -> Any:
    """Like `dataclasses.dataclass`, with its options such as `frozen`, but the instances are trees of their fields.

    They gain `to_tuple()`, `replace(**changes)` and the class method `from_tuple(values)`. Rebuilding one
    from leaves runs neither `__init__` nor `__post_init__`, since the leaves may be anything.
    """
    if cls is None:
        return lambda cls: dataclass(cls, **options)
    made: Any = dataclasses.dataclass(cls, **options)
    names = tuple(field.name for field in dataclasses.fields(made))

    def to_tuple(self: Any) -> tuple[Any, ...]:
        """The values of the fields, in order."""
        return tuple(getattr(self, name) for name in names)

    def from_tuple(cls: type[_T], values: Iterable[Any]) -> _T:
        """The opposite of `to_tuple`."""
        values, instance = tuple(values), object.__new__(cls)
        if len(values) != len(names):
            raise ValueError(f"{cls.__name__} has {len(names)} fields, got {len(values)} values")
        for name, value in zip(names, values, strict=True):
            object.__setattr__(instance, name, value)
        return instance

    made.to_tuple, made.from_tuple = to_tuple, classmethod(from_tuple)
    if not hasattr(made, "replace") and "replace" not in names:
        made.replace = dataclasses.replace
    register(made, lambda instance: (to_tuple(instance), None, names), lambda _, values: made.from_tuple(values))
    return made
