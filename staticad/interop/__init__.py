"""Moving programs to Paddle and models from it, and handing problems to IPOPT. Each is imported when it is called."""

from staticad.interop._export import to_paddle
from staticad.interop._import import from_paddle
from staticad.interop._nlp.problem import nlp

__all__ = ["from_paddle", "nlp", "to_paddle"]
