"""A Layer finds its parameters in whatever container holds them, so all of them are trained and saved."""

import collections
import dataclasses
import types

import numpy as np
import pytest

import staticad as sd


@sd.tree.dataclass(frozen=True, slots=True)
class Tree:
    part: object


@dataclasses.dataclass
class Plain:
    part: object


@pytest.mark.parametrize(
    ("hold", "key"),
    [
        (Tree, "part"),
        (Plain, "part"),
        (lambda x: types.SimpleNamespace(part=x), "part"),
        (lambda x: collections.UserDict(part=x), "part"),
        (lambda x: collections.deque([x]), "0"),
    ],
)
def test_what_a_container_holds_is_saved_and_switched(hold, key, tmp_path):
    def model():
        layer, inner = sd.nn.Layer(), sd.nn.Linear(2, 2)
        layer.held = hold([inner])
        return layer, inner

    (first, trained), (second, fresh) = model(), model()
    assert list(first.states()) == [f"held.{key}.0.weight", f"held.{key}.0.bias"]
    sd.save(first.state_dict(), tmp_path / "weights")
    second.set_state_dict(sd.load(tmp_path / "weights"))
    np.testing.assert_equal(fresh.weight.numpy(), trained.weight.numpy())
    second.eval()
    assert trained.training and not fresh.training


def test_two_states_with_one_path_are_refused():
    layer = sd.nn.Layer()
    layer.table = {1: sd.nn.State(0.0), "1": sd.nn.State(1.0)}
    with pytest.raises(ValueError, match=r"two states have the path 'table\.1'"):
        layer.state_dict()
