"""What ops do beyond the matrix in `test_matrix.py`: dtypes, integers, NumPy's protocols and errors."""

import numpy as np
import pytest
from helpers import assert_close, engines, random, run

import staticad as sd

ad = sd.autograd


@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (lambda v: v("float32") * 0.1, "float32"),
        (lambda v: v("float32") + v("float64"), "float64"),
        (lambda v: v("float32") + v("float64").sum(), "float32"),
        (lambda v: v("float32") * np.float64(2), "float32"),
        (lambda v: v("float32") * np.arange(2), "float32"),
        (lambda v: v("float64") * [0.1, 0.2], "float64"),
        (lambda v: v("int32") * 2, "int32"),
        (lambda v: v("int64") ** 2, "int64"),
        (lambda v: v("int64") * 0.5, "float32"),
        (lambda v: v("int64") / 2, "float32"),
        (lambda v: v("bool").sum(), "int64"),
        (lambda v: sd.to_tensor(1.5), "float32"),
        (lambda v: sd.full([2], 1), "float32"),
        (lambda v: sd.arange(2), "int64"),
    ],
)
def test_result_dtypes_follow_paddle(make, dtype, program):
    assert make(lambda name: sd.data(name, [2], name)).dtype == dtype


def test_the_default_dtype_is_read_when_an_op_is_built(program):
    sd.set_default_dtype("float64")
    try:
        tenth = sd.full([1], 0.1)
    finally:
        sd.set_default_dtype("float32")
    assert sd.Executor().run(program, fetch_list=[tenth])[0][0] == 0.1


@engines
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_arithmetic(dtype, engine):
    a, b = (np.random.default_rng(seed).integers(-9, 9, (19, 19)).astype(dtype) for seed in (0, 1))

    def mixed(np, a, b):
        return (
            np.maximum(a @ b, -(a**3))
            - np.abs(b) * np.sign(a)
            + np.max(a)
            - np.min(b, 0)
            + a // (2 * b + 1) * (a % (2 * b + 1))
            + np.cumsum(a, 1, dtype)
        )

    np.testing.assert_array_equal(run(lambda a, b: mixed(sd, a, b), a, b, engine=engine), mixed(np, a, b))


def test_numpy_functions_and_arrays_build_ops():
    x, w = random(3, 2), random(2, 3)
    assert_close(
        run(lambda x: w @ np.sin(x) + np.power(x[:2], 2) * (w[:, :2] < x[:2]).astype("float64"), x),
        w @ np.sin(x) + x[:2] ** 2 * (w[:, :2] < x[:2]),
    )


@engines
def test_integer_division_by_zero_fails_the_run(engine):
    lowest = np.array([np.iinfo("int64").min])
    assert run(lambda a, b: a % b, lowest, np.array([-1]), engine=engine) == 0
    with pytest.raises(ZeroDivisionError):
        run(lambda a, b: a // b, lowest, np.array([0]), engine=engine)


@engines
def test_an_empty_batch_has_no_extremum(engine):
    with pytest.raises(ValueError, match="'x0'"):
        run(sd.argmax, np.zeros(0), engine=engine, any_batch=True)


def test_assignment_leaves_earlier_uses_and_the_argument_of_a_jacobian_alone():
    def overwrite_first(x):
        earlier = x * 2
        x[0] = x[1] ** 2
        return earlier + x

    assert_close(run(lambda x: ad.Jacobian(overwrite_first, x)[:], np.array([5.0, 3.0])), [[2.0, 6.0], [0.0, 3.0]])


@engines
def test_large_integers_are_never_rounded(engine):
    bases, exponents = np.array([7, -1, 2, 0, 2**24 + 1]), np.array([20, 101, -1, 0, 1])
    powers, above = run(lambda a, b: [a**b, a > 2.0**24], bases, exponents, engine=engine)
    assert powers.tolist() == [7**20, -1, 0, 1, 2**24 + 1]
    assert above.tolist() == [False] * 4 + [True]


@engines
@pytest.mark.parametrize("row", [1, -2])
def test_assignment_to_a_row_that_the_feed_lacks_is_an_error(row, engine):
    def assigned(x):
        x[row] = 5.0
        return x

    with pytest.raises(IndexError, match="setitem"):
        run(assigned, random(1, 4), engine=engine, any_batch=True)
