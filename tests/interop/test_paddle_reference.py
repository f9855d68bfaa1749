"""The rows of `op_cases.py` against real Paddle's ops of the same names, and Paddle's own derivatives of them."""

import numpy as np
import pytest
from helpers import assert_close, dtypes, random, run
from op_cases import CASES, SINGULAR, WITH_ZEROS

import staticad as sd

paddle = pytest.importorskip("paddle")

ABSENT = {"erfc", "detach"}
ROWS = [case for case in CASES if case.attrs is not None and case.op not in ABSENT]

INDEX_ARGUMENTS = {"index", "indices"}
# Paddle rounds numbers to float32, and for `selu` their product too. These survive that.
DEFAULT_SCALARS = {"selu": {"scale": 1.25, "alpha": 1.5}}
# Paddle has no derivative of these at all, where ours is zero.
CONSTANT = {"floor_divide", "zeros_like", "ones_like", "full_like"}
# Nor has it one by the label of these, so only the first is compared.
LABELLED = {"kl_div", "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy"}
# Paddle's gradient holds for symmetric changes alone, and ours is by the one triangle that is read.
SYMMETRIC = {"cholesky", "eigvalsh"}


def find(library, op):
    """`nn.functional` comes first, since Paddle's top-level `softmax` has another signature."""
    candidates = (getattr(space, op, None) for space in (library.nn.functional, library.linalg, library))
    return next(filter(callable, candidates))


def calls(case):
    """The row as a function of staticad's Variables, and as one of Paddle's tensors."""
    attrs = DEFAULT_SCALARS.get(case.op, {}) | case.attrs
    ours = {key: float(np.float32(value)) if isinstance(value, float) else value for key, value in attrs.items()}
    theirs = {key: paddle.to_tensor(value) if key in INDEX_ARGUMENTS else value for key, value in ours.items()}
    return lambda *xs: find(sd, case.op)(*xs, **ours), lambda *xs: find(paddle, case.op)(*xs, **theirs)


def value_fault(case, dtype):
    if case.op == "norm" and case.attrs.get("p") == 3 and dtype == "float64":
        return "Paddle rounds 1 / p to float32"
    return None


def gradient_fault(case):
    x = case.arrays[0]
    if case.op == "prod" and x is WITH_ZEROS:
        return "Paddle divides by the zeros"
    if case.op == "det" and np.array_equal(x, SINGULAR[:4, :4]):
        return "Paddle's gradient is zero at a singular matrix"
    if case.op == "triangular_solve" and case.attrs["unitriangular"] and not case.attrs["upper"]:
        return "Paddle has a gradient by elements that it does not read"
    if case.op == "norm" and case.attrs in ({"p": 1, "axis": 1}, {"p": 2, "axis": 1}):
        return "Paddle's gradient is off by a guard of 1e-12"
    if case.op == "cross_entropy":
        return "Paddle's gradient assumes that soft labels sum to one"
    if case.op == "eigvalsh":
        return "Paddle's gradient is not the symmetric v @ diag(weights) @ v.T"
    return value_fault(case, "float64")


def expect(request, fault):
    """Where Paddle is wrong the test must fail. `test_matrix.py` holds such a row to NumPy like any other."""
    if fault:
        request.applymarker(pytest.mark.xfail(reason=fault, raises=AssertionError))


@dtypes
@pytest.mark.parametrize("case", ROWS, ids=lambda case: case.op)
def test_value(case, dtype, request):
    expect(request, value_fault(case, dtype))
    ours, theirs = calls(case)
    arrays = [array.astype(dtype) for array in case.arrays]
    got, want = run(ours, *arrays, engine="numpy"), theirs(*map(paddle.to_tensor, arrays)).numpy()
    assert got.dtype == want.dtype
    assert_close(got, want, scale=case.terms)


@pytest.mark.parametrize("case", [c for c in ROWS if c.smooth and c.op not in CONSTANT], ids=lambda case: case.op)
def test_gradient(case, request):
    expect(request, gradient_fault(case))
    ours, theirs = calls(case)
    arrays, count = case.arrays, 1 if case.op in LABELLED else None
    if case.op in SYMMETRIC:
        arrays = [x + x.mT for x in arrays]

    tensors = [paddle.to_tensor(array, stop_gradient=False) for array in arrays]
    y = theirs(*tensors)
    weights = random(*y.shape, seed=7)
    wanted = [gradient.numpy() for gradient in paddle.grad(y, tensors[:count], paddle.to_tensor(weights))]
    results = run(lambda *xs: sd.autograd.grad(ours(*xs), list(xs[:count]), weights), *arrays, engine="numpy")
    for got, want in zip(results, wanted, strict=True):
        if case.op in SYMMETRIC:
            got, want = got + got.mT, want + want.mT
        # Paddle adds 1e-12 to a norm's divisor, which is a count of 1 for the largest of several sums.
        assert_close(got, want, scale=1 if case.op == "norm" else case.terms)
