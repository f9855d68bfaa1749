"""Splitting complex values into real and imaginary parts, so that all later passes and all engines stay real."""

from staticad.transforms.complex import embedding, functions, linear, matrices
from staticad.transforms.complex.splitting import Reals, without_complex_ends
