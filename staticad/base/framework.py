"""Variable and the default programs, where Paddle has them."""

from staticad.static import Variable, default_main_program, default_startup_program

__all__ = ["Variable", "default_main_program", "default_startup_program"]
