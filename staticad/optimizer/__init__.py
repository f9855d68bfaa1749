"""Ways to train a Program's parameters."""

from staticad.optimizer._descent import SGD, Adam, Optimizer
from staticad.optimizer._scipy import minimize_scipy

__all__ = ["SGD", "Adam", "Optimizer", "minimize_scipy"]
