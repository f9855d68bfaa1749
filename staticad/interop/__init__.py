"""Moving programs to Paddle, and models from it. Paddle is imported only when one of these is called."""

from staticad.interop._export import to_paddle
from staticad.interop._import import from_paddle

__all__ = ["from_paddle", "to_paddle"]
