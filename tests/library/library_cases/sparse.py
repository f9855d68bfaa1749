"""Sparse matrices, and systems with them."""

from library_cases import case, methods

_ENTRIES = "(w, ([0, 1, 2, 3, 0, 2, 0], [0, 1, 2, 3, 2, 1, 2]))"  # One of them repeats.
_REAL = f"sp.sparse.coo_array({_ENTRIES}).tocsr()"
_COMPLEX = "sp.sparse.diags_array([z + 2, x[1:], z[2:]], offsets=[0, -1, 2]).tocsr()"
_PLAIN = "sp.sparse.eye_array(4, k=1, dtype=x.dtype)"
# One pattern for each solver: a band, a band once it is reordered, and one for SuperLU.
_CHAIN = "sp.sparse.diags_array([np.resize({0}, 12) + 3, np.resize(x, 11), np.resize(y, 10)], offsets=[0, 1, -2])"
_RING = f"{_CHAIN}.tocsr()[onp.arange(12) * 5 % 12][:, onp.arange(12) * 5 % 12]"
_GRID = f"sp.sparse.kronsum({_CHAIN}, {_CHAIN})"
_TIGHT = "100 * onp.finfo({}.dtype).eps"


def _dense(results):
    return f"[each.toarray() for each in [{results}]]"


CASES = [
    *(
        methods(made, calls)
        for made in (_REAL, _COMPLEX)
        for calls in (
            "f @ v, v @ f, f @ M, R @ f, f.T @ z, Z @ f.T, f.dot(x), f + M, M - f",
            "f.sum(), f.sum(0), f.sum(axis=-1), f.mean(1), f.diagonal(), f.diagonal(2), f.trace(), f[0, 2], f[3, 1]",
            "f.data, f.tocsc().data, f.T.data, f.T.tocsr().data, f.tocoo().data, f[[0, 3], [2, 0]]",
            _dense(f"f @ f.T, f + f.T, f - {_PLAIN}, {_PLAIN} - s * f, -f / s, f * f.T, f * v, f.multiply(M), f**2"),
            _dense("f[[2, 0]][:, 1:], f[onp.array([True, False, True, True])], f.conj().T, f.real, f.reshape(2, 8)"),
        )
    ),
    methods(f"sp.sparse.csr_matrix({_ENTRIES})", "f * v, v * f, (f * f).toarray(), (f**3 * s).toarray(), f.sum(1)"),
    methods(
        f"sp.sparse.coo_array({_ENTRIES})", "f.data, f.row, f.col, w[f.tocsc().indices], w[f.tocsr().indptr], x * f.nnz"
    ),
    methods(_PLAIN, "f @ x, x @ f, f @ M, (f * s).toarray(), (f / s).toarray(), (x * f).toarray(), f + M, M - f"),
    case(_dense("sp.sparse.csc_array((x, [0, 2, 1, 1], [0, 2, 4])), sp.sparse.csr_array(R), sp.sparse.diags(x, 1)")),
    case(_dense("sp.sparse.diags([s, -2 * s], [0, 1], (3, 4)), sp.sparse.spdiags(R, [0, 1, -2], 4, 4)")),
    methods(_REAL, _dense(f"sp.sparse.kron(f, {_PLAIN}), sp.sparse.kronsum(f, M), sp.sparse.block_diag([f, R])")),
    methods(_REAL, _dense(f"sp.sparse.hstack([f, {_PLAIN}]), sp.sparse.vstack([f, f]), sp.sparse.triu(f, 1)")),
    methods(
        _REAL, _dense("sp.sparse.block_array([[f, None], [R, f[1:]]]), sp.sparse.bmat([[f, f]]), sp.sparse.tril(f)")
    ),
    methods(_REAL, "x * sp.sparse.issparse(f), x * sp.sparse.issparse(x), x * isinstance(f, sp.sparse.csr_array)"),
    *(
        methods(
            f"{made.format(diagonal)}.tocsc()",
            "sp.sparse.linalg.spsolve(f, np.resize(z, f.shape[0])),"
            " sp.sparse.linalg.spsolve(f.T, np.resize(v, (f.shape[0], 2)))",
        )
        for made in (_CHAIN, _RING, _GRID)
        for diagonal in "vz"
    ),
    methods(f"sp.sparse.linalg.splu({_COMPLEX}.tocsc())", "f.solve(z), f.solve(Z, 'T'), f.solve(z, trans='H')"),
    case(f"sp.sparse.linalg.factorized({_REAL}.tocsc())(x)"),
    methods(
        "sp.sparse.csr_array(M)",
        "sp.sparse.linalg.spsolve_triangular(sp.sparse.tril(f, format='csr'), x),"
        " sp.sparse.linalg.spsolve_triangular(sp.sparse.triu(f, format='csr'), R.T, lower=False, unit_diagonal=True)",
    ),
    case(
        f"sp.sparse.linalg.cg(H, z, x, rtol={_TIGHT.format('x')}, M=sp.sparse.diags_array(1 / H.diagonal().real))[0]",
        tolerance=1e-11,
    ),
    case(f"sp.sparse.linalg.gmres(Z, z, rtol={_TIGHT.format('z')}, M=np.diag(y + 1j))[0]", tolerance=1e-11),
    case(
        f"sp.sparse.linalg.gmres({_CHAIN.format('v')}, np.resize(w, 12), rtol={_TIGHT.format('w')}, restart=5)[0]",
        tolerance=1e-11,
    ),
    case(
        f"sp.sparse.linalg.bicgstab(sp.sparse.linalg.aslinearoperator(Z), z, rtol={_TIGHT.format('z')})[0]",
        tolerance=1e-11,
    ),
    methods(
        "sp.sparse.linalg.LinearOperator((3, 4), lambda u: Z[1:] @ u, lambda u: Z[1:].conj().T @ u, dtype=Z.dtype)",
        "f @ x, f.matmat(M), f.H @ z[1:], f.T @ R, z[1:] @ f, (f.H @ f) @ z, (f * 2j - f / 4).rmatvec(x[1:])",
    ),
]
