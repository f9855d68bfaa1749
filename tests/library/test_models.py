"""Whole programs that were written for NumPy and SciPy, and differentiated with only their imports changed."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close, differences

from staticad import func


def loaded(source):
    names = {}
    exec(source, names)
    return names["model"], np.asarray(names["START"])


def with_our_imports(source):
    return re.sub(r"^(import|from) (numpy|scipy)\b", r"\1 staticad.\2", source, flags=re.MULTILINE)


@pytest.mark.parametrize("engine", ["numpy", pytest.param("native", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("models").glob("*.py")), ids=lambda path: path.stem)
def test_a_model_has_its_value_and_its_gradient(path, engine, monkeypatch):
    monkeypatch.setenv("STATICAD_ENGINE", engine)
    (theirs, start), (ours, _) = loaded(path.read_text()), loaded(with_our_imports(path.read_text()))
    value, gradient = func.value_and_grad(ours)(start)
    assert ours(start.copy()) == theirs(start.copy())
    assert_close(value, theirs(start.copy()), 1e-11)
    assert_close(gradient, differences(theirs, start, 1e-6 * np.abs(start).max())[0], 1e-6)
