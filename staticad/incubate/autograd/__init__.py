"""The names of `staticad.autograd`, where Paddle has them."""

from staticad.autograd import *  # noqa: F403
from staticad.autograd import __all__ as __all__
from staticad.incubate.autograd import functional, primapi, primx, utils
