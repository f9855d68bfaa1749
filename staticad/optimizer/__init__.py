"""Ways to train a Program's parameters, or a tree of arrays."""

from staticad.lazy import lacking as _lacking
from staticad.optimizer import lr
from staticad.optimizer._adam import Adam, Adamax, AdamW, Lamb, NAdam, RAdam
from staticad.optimizer._adaptive import Adadelta, Adagrad, RMSProp
from staticad.optimizer._descent import Optimizer
from staticad.optimizer._least_squares import minimize_least_squares
from staticad.optimizer._plain import ASGD, LBFGS, SGD, Momentum, Rprop
from staticad.optimizer._scipy import minimize_scipy

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lamb",
    "Momentum",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSProp",
    "Rprop",
    "lr",
    "minimize_least_squares",
    "minimize_scipy",
]

__getattr__ = _lacking(__name__)
