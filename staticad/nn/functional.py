"""Activations, layers and losses as functions."""

from inspect import isfunction as _isfunction

from staticad.frontend.calls import lifted as _lifted
from staticad.lazy import lacking as _lacking
from staticad.nn._activations import (
    glu,
    gumbel_softmax,
    hardshrink,
    hardsigmoid,
    hardswish,
    maxout,
    prelu,
    rrelu,
    softshrink,
    swiglu,
    tanhshrink,
    thresholded_relu,
)
from staticad.nn._attention import scaled_dot_product_attention
from staticad.nn._batch_norm import batch_norm
from staticad.nn._convolutions import conv1d, conv1d_transpose, conv2d, conv2d_transpose, conv3d, conv3d_transpose
from staticad.nn._dropouts import alpha_dropout, dropout1d, dropout2d, dropout3d, feature_alpha_dropout
from staticad.nn._features import bilinear, embedding, label_smooth, sequence_mask
from staticad.nn._grids import affine_grid, grid_sample
from staticad.nn._losses import (
    cosine_embedding_loss,
    dice_loss,
    gaussian_nll_loss,
    hinge_embedding_loss,
    log_loss,
    margin_ranking_loss,
    multi_label_soft_margin_loss,
    multi_margin_loss,
    poisson_nll_loss,
    sigmoid_focal_loss,
    soft_margin_loss,
    softmax_with_cross_entropy,
    square_error_cost,
    triplet_margin_loss,
    triplet_margin_with_distance_loss,
)
from staticad.nn._norms import (
    cosine_similarity,
    group_norm,
    instance_norm,
    local_response_norm,
    normalize,
    pairwise_distance,
    rms_norm,
)
from staticad.nn._patches import (
    channel_shuffle,
    fold,
    max_unpool1d,
    max_unpool2d,
    max_unpool3d,
    pixel_shuffle,
    pixel_unshuffle,
    unfold,
    zeropad2d,
)
from staticad.nn._pools import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)

globals().update(_lifted("functional"))
logsigmoid = globals()["log_sigmoid"]
__all__ = sorted(name for name, value in globals().items() if _isfunction(value) and not name.startswith("_"))


__getattr__ = _lacking(__name__)
