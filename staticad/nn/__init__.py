"""Layers, from which models are built."""

from staticad.frontend.states import Parameter as ParamState
from staticad.frontend.states import State
from staticad.lazy import lacking as _lacking
from staticad.nn import functional, initializer
from staticad.nn._attention_layer import MultiHeadAttention
from staticad.nn._containers import LayerList, ParameterList, Sequential
from staticad.nn._layer import Layer
from staticad.nn._layers import (
    CELU,
    ELU,
    GELU,
    GLU,
    SELU,
    BCELoss,
    BCEWithLogitsLoss,
    CosineEmbeddingLoss,
    CosineSimilarity,
    CrossEntropyLoss,
    GaussianNLLLoss,
    Hardshrink,
    Hardsigmoid,
    Hardswish,
    Hardtanh,
    HingeEmbeddingLoss,
    KLDivLoss,
    L1Loss,
    LeakyReLU,
    Linear,
    LogSigmoid,
    LogSoftmax,
    MarginRankingLoss,
    Maxout,
    Mish,
    MSELoss,
    MultiLabelSoftMarginLoss,
    MultiMarginLoss,
    NLLLoss,
    PairwiseDistance,
    PoissonNLLLoss,
    ReLU,
    ReLU6,
    RReLU,
    Sigmoid,
    Silu,
    SmoothL1Loss,
    SoftMarginLoss,
    Softmax,
    Softplus,
    Softshrink,
    Softsign,
    Swish,
    Tanh,
    Tanhshrink,
    ThresholdedReLU,
    TripletMarginLoss,
    TripletMarginWithDistanceLoss,
)
from staticad.nn._recurrent import GRU, LSTM, RNN, BiRNN, SimpleRNN
from staticad.nn._recurrent_cells import GRUCell, LSTMCell, RNNCellBase, SimpleRNNCell
from staticad.nn._regularizing import (
    AlphaDropout,
    BatchNorm,
    BatchNorm1D,
    BatchNorm2D,
    BatchNorm3D,
    Dropout,
    Dropout2D,
    Dropout3D,
    FeatureAlphaDropout,
    GroupNorm,
    InstanceNorm1D,
    InstanceNorm2D,
    InstanceNorm3D,
    LayerNorm,
    LocalResponseNorm,
)
from staticad.nn._shaping_layers import (
    ChannelShuffle,
    Flatten,
    Fold,
    Identity,
    Pad1D,
    Pad2D,
    Pad3D,
    PixelShuffle,
    PixelUnshuffle,
    Unflatten,
    Unfold,
    ZeroPad1D,
    ZeroPad2D,
    ZeroPad3D,
)
from staticad.nn._spatial_layers import (
    AdaptiveAvgPool1D,
    AdaptiveAvgPool2D,
    AdaptiveAvgPool3D,
    AdaptiveMaxPool1D,
    AdaptiveMaxPool2D,
    AdaptiveMaxPool3D,
    AvgPool1D,
    AvgPool2D,
    AvgPool3D,
    Conv1D,
    Conv1DTranspose,
    Conv2D,
    Conv2DTranspose,
    Conv3D,
    Conv3DTranspose,
    MaxPool1D,
    MaxPool2D,
    MaxPool3D,
    MaxUnPool1D,
    MaxUnPool2D,
    MaxUnPool3D,
    Upsample,
    UpsamplingBilinear2D,
    UpsamplingNearest2D,
)
from staticad.nn._transformers import (
    Transformer,
    TransformerDecoder,
    TransformerDecoderLayer,
    TransformerEncoder,
    TransformerEncoderLayer,
)
from staticad.nn._weighted_layers import Bilinear, Embedding, PReLU
from staticad.nn.clip import ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue

__all__ = sorted(name for name in globals() if not name.startswith("_"))

__getattr__ = _lacking(__name__)
