"""Taking a value from one formula and its derivatives from another."""

from __future__ import annotations

from staticad.prims.elementwise import Elementwise

# modelled(value, model) is `value`, with the derivatives of `model`. A model holds the factors of a matrix fixed, and
# so is smooth where they are not.
modelled = Elementwise(
    "modelled", lambda value, model: value, lambda y, value, model: [None, 1], spelling=lambda value, model: value
)
