"""Loops, branches and calls of Python code, which `staticad` and `staticad.static` hand on."""

from staticad.control.branches import cond
from staticad.control.loops import scan, while_loop
from staticad.control.python_calls import py_func
