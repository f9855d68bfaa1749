"""Ways to train a Program's parameters."""

from staticad.optimizer import lr
from staticad.optimizer._adaptive import Adam, AdamW, RMSProp
from staticad.optimizer._descent import SGD, Optimizer
from staticad.optimizer._scipy import minimize_scipy

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSProp", "lr", "minimize_scipy"]
