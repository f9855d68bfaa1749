"""The primitives, a family per file, each beside all of its rules."""

from staticad.prims.axes import (
    Reduction,
    Reshape,
    align,
    assume_shape,
    broadcast,
    broadcast_shapes,
    broadcast_to,
    full,
    other_axes,
    reduce_sum,
    reshape,
    transpose,
    uniform_value,
    unreduce,
    zeros_like,
)
from staticad.prims.base import PRIMITIVES, Labels, Linear, Masked, NotLinearError, Primitive, Tangents, Twin, replaced
from staticad.prims.elementwise import (
    Elementwise,
    add,
    add_all,
    cast,
    conform,
    div,
    equal,
    less,
    less_equal,
    logical_not,
    mul,
    neg,
    scalar,
    select,
    stop_gradient,
    sub,
    whole_power,
)
from staticad.prims.functions import (
    acos,
    asin,
    atan,
    atan2,
    cos,
    cosh,
    erf,
    erfc,
    exp,
    expm1,
    hypot,
    log,
    log1p,
    pow,
    sech2,
    sigmoid,
    sin,
    sinh,
    softplus,
    sqrt,
    tan,
    tanh,
)
from staticad.prims.gathering import check_index, gather, index_error, scatter_add
from staticad.prims.leaves import constant, iota, size_value
from staticad.prims.piecewise import abs, ceil, floor, maximum, minimum, reduce_max, reduce_min, sign
from staticad.prims.products import as_sum_of_products, dot, factors, label_lengths
from staticad.prims.slicing import concat, placed_pieces, take_slice
