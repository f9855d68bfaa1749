"""`Linear`, and the activations, distances and losses as layers."""

from __future__ import annotations

from typing import Any

from staticad.nn import functional
from staticad.nn._function_layer import FunctionLayer
from staticad.nn._layer import Layer


class Linear(Layer):
    """`x @ weight + bias`, with a weight of shape `[in_features, out_features]`. `bias_attr=False` drops the bias."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self._optional_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: Any) -> Any:
        """Apply the layer to the last axis of `input`."""
        return functional.linear(input, self.weight, self.bias)


class Tanh(FunctionLayer, function=functional.tanh): ...


class Sigmoid(FunctionLayer, function=functional.sigmoid): ...


class ReLU(FunctionLayer, function=functional.relu): ...


class LeakyReLU(FunctionLayer, function=functional.leaky_relu): ...


class ELU(FunctionLayer, function=functional.elu): ...


class GELU(FunctionLayer, function=functional.gelu): ...


class Silu(FunctionLayer, function=functional.silu): ...


class Softplus(FunctionLayer, function=functional.softplus): ...


class Softmax(FunctionLayer, function=functional.softmax): ...


class LogSoftmax(FunctionLayer, function=functional.log_softmax): ...


class SELU(FunctionLayer, function=functional.selu): ...


class CELU(FunctionLayer, function=functional.celu): ...


class Hardtanh(FunctionLayer, function=functional.hardtanh): ...


class ReLU6(FunctionLayer, function=functional.relu6): ...


class LogSigmoid(FunctionLayer, function=functional.log_sigmoid): ...


class Softsign(FunctionLayer, function=functional.softsign): ...


class Swish(FunctionLayer, function=functional.swish): ...


class Mish(FunctionLayer, function=functional.mish): ...


class Hardsigmoid(FunctionLayer, function=functional.hardsigmoid): ...


class Hardswish(FunctionLayer, function=functional.hardswish): ...


class Hardshrink(FunctionLayer, function=functional.hardshrink): ...


class Softshrink(FunctionLayer, function=functional.softshrink): ...


class Tanhshrink(FunctionLayer, function=functional.tanhshrink): ...


class ThresholdedReLU(FunctionLayer, function=functional.thresholded_relu): ...


class RReLU(FunctionLayer, function=functional.rrelu): ...


class Maxout(FunctionLayer, function=functional.maxout): ...


class GLU(FunctionLayer, function=functional.glu): ...


class CosineSimilarity(FunctionLayer, function=functional.cosine_similarity, inputs=2): ...


class PairwiseDistance(FunctionLayer, function=functional.pairwise_distance, inputs=2): ...


class MSELoss(FunctionLayer, function=functional.mse_loss, inputs=2): ...


class L1Loss(FunctionLayer, function=functional.l1_loss, inputs=2): ...


class SmoothL1Loss(FunctionLayer, function=functional.smooth_l1_loss, inputs=2): ...


class KLDivLoss(FunctionLayer, function=functional.kl_div, inputs=2): ...


class BCELoss(FunctionLayer, function=functional.binary_cross_entropy, inputs=2): ...


class BCEWithLogitsLoss(FunctionLayer, function=functional.binary_cross_entropy_with_logits, inputs=2): ...


class NLLLoss(FunctionLayer, function=functional.nll_loss, inputs=2): ...


class CrossEntropyLoss(FunctionLayer, function=functional.cross_entropy, inputs=2): ...


class PoissonNLLLoss(FunctionLayer, function=functional.poisson_nll_loss, inputs=2): ...


class SoftMarginLoss(FunctionLayer, function=functional.soft_margin_loss, inputs=2): ...


class MultiLabelSoftMarginLoss(FunctionLayer, function=functional.multi_label_soft_margin_loss, inputs=2): ...


class MultiMarginLoss(FunctionLayer, function=functional.multi_margin_loss, inputs=2): ...


class HingeEmbeddingLoss(FunctionLayer, function=functional.hinge_embedding_loss, inputs=2): ...


class GaussianNLLLoss(FunctionLayer, function=functional.gaussian_nll_loss, inputs=3): ...


class MarginRankingLoss(FunctionLayer, function=functional.margin_ranking_loss, inputs=3): ...


class CosineEmbeddingLoss(FunctionLayer, function=functional.cosine_embedding_loss, inputs=3): ...


class TripletMarginLoss(FunctionLayer, function=functional.triplet_margin_loss, inputs=3): ...


class TripletMarginWithDistanceLoss(FunctionLayer, function=functional.triplet_margin_with_distance_loss, inputs=3): ...
