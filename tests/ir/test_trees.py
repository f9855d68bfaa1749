"""Trees, their dataclasses, and comparing them."""

import dataclasses

import numpy as np
import pytest

import staticad as sd
from staticad.testing import assert_tree_all_close


@sd.tree.dataclass(frozen=True)
class Particle:
    position: np.ndarray
    mass: float = 1.0

    def __post_init__(self):
        assert self.mass > 0


def test_a_dataclass_is_a_tree_whose_checks_do_not_see_gradients():
    particle = Particle(np.ones(2), 3.0)
    gradient = sd.func.jit(sd.func.grad(lambda p: -p.mass * sd.sum(p.position**2)))(particle)
    assert_tree_all_close(gradient, Particle.from_tuple((np.full(2, -6.0), -2.0)))
    leaves, structure = sd.tree.flatten([particle, None])
    assert sd.tree.unflatten(structure, leaves)[0].replace(mass=2.0).to_tuple()[1] == 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        particle.mass = 2.0


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"a": [Particle(np.array([1, 2.5, 3.1]))]}, r"tree\['a'\]\[0\].position, element \[1\]: 2.0.*2.5.*2 of 3"),
        ({"a": [Particle(np.array([1, 2, np.nan]))]}, r"element \[2\]"),
        ({"a": [Particle(np.ones(2))]}, r"shapes are \[3\] and \[2\]"),
        ({"b": [Particle(np.ones(3))]}, "different structures"),
        ({"a": [Particle(None)]}, "`None` detected at tree.*position"),
    ],
)
def test_a_difference_is_reported_with_its_place(other, message):
    with pytest.raises(AssertionError, match=message):
        assert_tree_all_close({"a": [Particle(np.array([1.0, 2, 3]))]}, other)


def test_nones_are_ignored_only_where_all_trees_have_them():
    assert_tree_all_close([None, np.nan, 1.0], [None, np.nan, 1.05], rtol=0.1, ignore_nones=True)
    with pytest.raises(AssertionError, match="only one"):
        assert_tree_all_close([None], [1.0], ignore_nones=True)
