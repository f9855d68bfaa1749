"""Sparse matrices in Programs, as arguments and in files, and what they refuse."""

import numpy as np
import pytest
import scipy.sparse
from helpers import assert_close, engines, random, run

import staticad as sd
from staticad import func
from staticad.scipy import sparse

PLAIN = scipy.sparse.random_array((5, 4), density=0.5, rng=np.random.default_rng(0), format="csr")
DENSE, X = PLAIN.toarray(), random(4)


def with_values(values):
    return sparse.csr_array((values, PLAIN.indices, PLAIN.indptr), PLAIN.shape)


@engines
def test_scipys_own_matrix_is_an_operand_in_a_program(engine):
    def f(x):
        weights = sd.create_parameter([4], "float64", default_initializer=sd.nn.initializer.Assign(X))
        products = [PLAIN @ x, x @ PLAIN.T, PLAIN.dot(x), scipy.sparse.csc_matrix(PLAIN) * x, PLAIN @ weights]
        assert all(type(y) is type(x) for y in products)
        return [*products, sd.autograd.grad(products[-1], weights), (x[0] * PLAIN).T, (PLAIN * x[0]).sum(0)]

    *products, slope, matrix, sums = run(f, X, engine=engine, any_batch=True)
    assert_close(products, [DENSE @ X] * 5)
    assert_close([slope, sums], [DENSE.sum(0), X[0] * DENSE.sum(0)])
    assert type(matrix) is scipy.sparse.csr_array
    assert_close(matrix.toarray(), X[0] * DENSE.T)


def test_an_argument_is_traced_once_for_each_pattern_and_class():
    traces = []
    f = func.jit(lambda a, x: traces.append(a.format) or a * x)
    square = PLAIN[:4]
    for a in (square, 2 * square, square.T.tocsr(), square.tocoo()):
        assert_close(f(a, X).toarray(), a.toarray() * X)
    assert_close(f(scipy.sparse.csr_matrix(square), X), DENSE[:4] @ X)
    assert traces == ["csr", "csr", "coo", "csr"]


def test_an_argument_with_repeated_entries_is_left_as_it_was():
    a = scipy.sparse.csr_array((np.array([1.0, 2, 4]), [1, 0, 1], [0, 3]))
    assert func.jit(lambda a, x: a @ x)(a, np.array([10.0, 1])) == 25
    assert a.indices.tolist() == [1, 0, 1]


def test_a_traced_matrix_passes_through_other_transforms():
    times = func.jit(lambda a, x: a @ x)

    def f(values):
        a = func.jit(with_values)(values)
        return func.vmap(times, (None, 0))(a, np.eye(4)).sum() + func.grad(lambda x, a: (a @ x).sum())(X, a).sum()

    assert_close(func.grad(f)(PLAIN.data), np.full(PLAIN.nnz, 2.0))


def test_the_jacobian_of_a_product_has_the_matrixs_pattern_under_vmap_too():
    def f(x):
        jacobian = func.jacobian(lambda x: PLAIN @ x**2, sparse=True)(x)
        assert jacobian.indices.tolist() == PLAIN.indices.tolist()
        return (jacobian.T @ jacobian).diagonal()

    points = random(3, 4)
    assert_close(func.vmap(f)(points), 4 * points**2 * (DENSE**2).sum(0))
    assert_close(func.grad(lambda x: func.vmap(f)(x).sum())(points), 8 * points * (DENSE**2).sum(0))


def test_only_entries_meet_a_nan():
    x = np.array([np.nan, 1, 1, 1])
    np.testing.assert_allclose(func.jit(lambda x: PLAIN @ x)(x), PLAIN @ x)


def test_a_matrix_without_entries():
    def f(x):
        empty = sparse.coo_array((x[:0], (np.zeros(0, int), np.zeros(0, int))), shape=(4, 4))
        return empty @ x, (empty @ empty + empty.T).toarray(), sparse.linalg.spsolve(empty, x)

    product, dense, solution = func.jit(f)(X)
    assert not product.any()
    assert not dense.any()
    assert np.isnan(solution).all()


def test_plain_data_give_scipys_own_matrix():
    assert type(sparse.csr_array(DENSE)) is scipy.sparse.csr_array
    assert isinstance(PLAIN, sparse.csr_array)
    assert not isinstance(PLAIN, sparse.csc_array)

    def f(x):
        wrapped = sparse.csr_array(PLAIN)
        assert wrapped.tolil()[0].nnz == PLAIN[[0]].nnz
        return wrapped.multiply(x)

    assert_close(func.jit(f)(X).toarray(), DENSE * X)


def set_entry(a):
    a[0, 0] = 1


def scale_data(a):
    a.data *= 2


def set_data(a):
    a.data[0] = 2


@pytest.mark.parametrize(
    ("misuse", "error", "words"),
    [
        (set_entry, TypeError, "cannot be changed in place"),
        (scale_data, TypeError, "cannot be changed in place"),
        (set_data, TypeError, "cannot be changed in place"),
        (lambda a: a + 1, TypeError, "would fill it"),
        (lambda a: a == a, TypeError, "not built for sparse"),
        (lambda a: a @ a, ValueError, r"\(5, 4\) and \(5, 4\)"),
        (lambda a: a @ np.ones(5), ValueError, "with 4 rows"),
        (lambda a: a[0], ValueError, "two axes"),
        (lambda a: a[a.data.argmax()], TypeError, "must be known"),
        (lambda a: sparse.coo_array((a.data, (a.data.argsort(), a.indices))), TypeError, "pattern .* must be known"),
        (lambda a: sparse.csr_array((a.data, a.indices + 1, a.indptr), a.shape), ValueError, "indices must be <"),
        (lambda a: sd.scan(lambda a, _: (a, None), a, length=2), TypeError, "carry its `data`"),
        (lambda a: sparse.linalg.spsolve(a, np.ones(5)), ValueError, "must be square"),
        (lambda a: PLAIN.multiply(a.data[0]), TypeError, "import staticad.numpy and staticad.scipy"),
        (np.asarray, TypeError, "toarray"),
    ],
)
def test_what_cannot_be_done_is_refused(misuse, error, words):
    with pytest.raises(error, match=words):
        func.jit(lambda values: misuse(with_values(values)))(PLAIN.data)


def test_a_column_out_of_range_in_scipys_matrix_is_refused():
    broken = scipy.sparse.csr_array((np.ones(1), [7], [0, 1]), (1, 4))
    with pytest.raises(ValueError, match="out of range"):
        func.jit(lambda x: broken @ x)(X)
