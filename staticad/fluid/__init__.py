"""Paddle's older import path for Programs and places."""

from staticad.fluid import core, framework
from staticad.runtime.places import CPUPlace, CUDAPlace
from staticad.static import Executor, Program, program_guard

__all__ = ["CPUPlace", "CUDAPlace", "Executor", "Program", "core", "framework", "program_guard"]
