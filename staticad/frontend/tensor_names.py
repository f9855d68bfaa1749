"""The names of Paddle's tensor functions that are no ops, and where each is.

They are built on `staticad.numpy`, which is slow to import, so a module is loaded when one of its names is first used.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from staticad.frontend.protocols import library

# Second names of ops.
ALIASES = {
    "bitwise_invert": "bitwise_not",
    "cat": "concat",
    "clamp": "clip",
    "concatenate": "concat",
    "div": "divide",
    "eq": "equal",
    "floor_mod": "remainder",
    "gammaln": "lgamma",
    "ge": "greater_equal",
    "ger": "outer",
    "greater": "greater_than",
    "gt": "greater_than",
    "le": "less_equal",
    "less": "less_than",
    "lt": "less_than",
    "mul": "multiply",
    "ne": "not_equal",
    "negative": "neg",
    "reverse": "flip",
    "sgn": "sign",
    "sub": "subtract",
    "swapaxes": "transpose",
    "swapdims": "transpose",
    "take_along_dim": "take_along_axis",
}

# Each of these has a form with a trailing underscore, which writes the result to its argument.
_IN_PLACE = """
    abs acos acosh add addmm asin asinh atan atanh baddbmm bitwise_and bitwise_invert bitwise_left_shift bitwise_not
    bitwise_or bitwise_right_shift bitwise_xor cast ceil clamp clip copysign cos cosh cumprod cumsum digamma div divide
    equal erf erfinv exp expm1 flatten floor floor_divide floor_mod frac gammainc gammaincc gammaln gcd greater_equal
    greater_than hypot i0 index_add index_fill index_put lcm ldexp lerp less less_equal less_than lgamma log log10 log1p
    log2 logical_and logical_not logical_or logical_xor logit masked_fill masked_scatter mod mul multigammaln multiply
    nan_to_num neg not_equal polygamma pow put_along_axis reciprocal remainder renorm reshape round rsqrt scale scatter
    scatter_add sigmoid sin sinc sinh sqrt square squeeze sub subtract t tan tanh transpose tril triu trunc unsqueeze
"""
IN_PLACE = _IN_PLACE.split()

_BY_MODULE = {
    "creation": """
        block_diag cartesian_prod combinations diag_embed diagflat empty empty_like logspace tril_indices triu_indices
        vander
    """,
    "elementwise": """
        add_n allclose bitwise_left_shift bitwise_right_shift copysign deg2rad equal_all fmax fmin frac frexp gcd
        heaviside isclose isin isneginf isposinf isreal lcm ldexp lerp nan_to_num nextafter positive rad2deg signbit
        softmax stanh true_divide view_as_complex view_as_real
    """,
    "in_place": " ".join(["increment where_", *(f"{name}_" for name in IN_PLACE)]),
    "indexing": """
        diagonal_scatter index_add index_fill index_put index_sample masked_fill masked_scatter multiplex put_along_axis
        scatter_add scatter_nd scatter_nd_add scatter_reduce select_scatter shard_index slice_scatter take
    """,
    "ordering": "bucketize cummax cummin kthvalue median mode msort nanmedian nanquantile quantile searchsorted",
    "products": "addmm baddbmm bmm cdist dist inner mv pdist renorm tensordot vecdot",
    "queries": """
        Tensor as_tensor asarray broadcast_shape broadcast_shapes from_numpy is_complex is_empty is_floating_point
        is_integer is_tensor rank shape tolist
    """,
    "sampling": """
        bernoulli_ binomial cauchy_ exponential_ geometric_ log_normal log_normal_ multinomial normal_ poisson rand_like
        randint_like randn_like randperm standard_gamma uniform_
    """,
    "shapes": """
        as_strided atleast_1d atleast_2d atleast_3d broadcast_tensors chunk column_stack crop dsplit dstack expand_as
        hsplit hstack matrix_transpose moveaxis narrow permute ravel repeat_interleave rot90 row_stack tensor_split
        unbind unflatten unfold view view_as vsplit vstack
    """,
    "special": "erfinv gammainc gammaincc i0 i0e i1 i1e multigammaln polygamma",
    "summing": """
        count_nonzero cumulative_trapezoid diff histogram histogram_bin_edges histogramdd logcumsumexp nanmean nansum
        reduce_as trapezoid
    """,
}
HOMES = {name: f"staticad.tensors.{module}" for module, names in _BY_MODULE.items() for name in names.split()}
LINALG_HOMES = {
    "cholesky_inverse": "staticad.tensors.products",
    **{name: HOMES[name] for name in ("matrix_transpose", "vecdot")},
}

# These take no array first, or a Variable has its own attribute of that name.
_NO_METHODS = """
    Tensor as_tensor asarray block_diag broadcast_shape broadcast_shapes broadcast_tensors cartesian_prod column_stack
    dstack empty empty_like from_numpy hstack log_normal logspace multiplex pdist rand_like randint_like randn_like
    randperm ravel row_stack searchsorted shape tolist tril_indices triu_indices vstack
"""
_ALL_HOMES = HOMES | LINALG_HOMES
METHOD_HOMES = {
    **{name: _ALL_HOMES[name] for name in _ALL_HOMES.keys() - _NO_METHODS.split()},
    **dict.fromkeys(["fill_", "zero_"], "staticad.tensors.in_place"),
    **dict.fromkeys(["dim", "ndimension"], "staticad.tensors.queries"),
    "repeat": "staticad.tensors.shapes",
}
ABSENT_METHODS = """
    argwhere backward bincount clear_grad clear_gradient grad masked_select register_hook unique unique_consecutive
"""


def loaded_method(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(library(METHOD_HOMES[name].removeprefix("staticad.")), name)
    return function


class MethodOnDemand:
    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type) -> Any:
        return loaded_method(self._name).__get__(instance, owner)
