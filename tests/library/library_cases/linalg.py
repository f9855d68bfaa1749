from library_cases import ARRAYS, case, cases

_M, _Z = ARRAYS["M"], ARRAYS["Z"]
_BAND = (
    "(sp.linalg.solve_banded((1, 1), {0}[:3], v), sp.linalg.solve_banded((2, 1), {0}, R.T),"
    " sp.linalg.solve_banded((0, 1), {0}[:2], z))"
)

CASES = [
    *cases("""
    np.linalg.solve(M, v), np.linalg.solve(M, T.mT), np.linalg.solve(np.stack([M, S, M.T, 2 * S]), M), np.linalg.inv(M)
    np.linalg.solve(Z, z), np.linalg.solve(M, Z), np.linalg.solve(np.stack([Z, H]), v), np.linalg.inv(1j * M)
    np.linalg.tensorsolve(M.reshape(2, 4, 2), v, axes=(0, 2)), np.linalg.tensorinv(M.reshape(4, 2, 2), 1)
    np.linalg.matrix_power(M, 3), np.linalg.matrix_power(Z, -2), np.linalg.matrix_power(i.reshape(2, 2), 5)
    np.linalg.det(M), np.linalg.slogdet(-M[:3, :3]).sign, np.linalg.slogdet(T[..., 1:]).logabsdet
    np.linalg.det(Z), np.linalg.det(Z[:2, :2]), np.linalg.slogdet(Z)
    np.linalg.pinv(R), np.linalg.pinv(S, hermitian=True), np.linalg.pinv(M, rtol=0.4)
    np.linalg.pinv(Z[:, :2]), np.linalg.lstsq(Z[:, :2], v)
    np.linalg.lstsq(R.T, v), np.linalg.lstsq(R, M[1:], rcond=-1)
    np.linalg.matrix_rank(v[:, None] * x), np.linalg.matrix_rank(Z, rtol=0.5), np.linalg.matrix_rank(v)
    np.linalg.cholesky(S), np.linalg.cholesky(H), np.linalg.cholesky(H, upper=True)
    np.linalg.qr(R), np.linalg.qr(R.T, "complete").Q, np.linalg.qr(T, "r")
    np.linalg.qr(Z[:2]), np.linalg.qr(Z[:, :2], "complete")
    np.linalg.eigh(S).eigenvalues, np.linalg.eigh(M, "U").eigenvectors ** 2, np.linalg.eigvalsh(M)
    np.linalg.eigh(Z).eigenvectors ** 2, np.linalg.eigvalsh(Z, "U")
    np.linalg.eig(Z[1:, 1:])
    np.linalg.eigvals(M) + 0j, np.linalg.eig(M).eigenvectors ** 2 + 0j
    [part**2 for part in np.linalg.svd(R)], np.linalg.svd(M, compute_uv=False, hermitian=True), np.linalg.svdvals(T)
    [part**2 for part in np.linalg.svd(Z[:, 1:], full_matrices=False)], abs(np.linalg.svd(Z[:2, :3]).Vh)
    np.linalg.cond(M), np.linalg.cond(Z, 1), np.linalg.cond(R, -2)
    np.linalg.norm(T), np.linalg.norm(z, 3), np.linalg.norm(T, 1, -1, True), np.linalg.norm(v, 0), np.linalg.norm(s)
    np.linalg.norm(R, 2), np.linalg.norm(Z, "nuc"), np.linalg.norm(T, np.inf, (2, 0), True), np.linalg.norm(R, "fro")
    np.linalg.vector_norm(T, axis=(0, 2), ord=-1), np.linalg.vector_norm(v, axis=()), np.linalg.matrix_norm(T, ord=-1)
    np.linalg.multi_dot([v, M, Z, R.T]), np.linalg.multi_dot([R, v]), np.linalg.matmul(T, z), np.linalg.outer(z, v)
    np.linalg.cross(R, R[:, :1], axis=0), np.linalg.tensordot(T, R), np.linalg.vecdot(Z, z)
    np.linalg.matrix_transpose(T), np.linalg.diagonal(T, offset=1), np.linalg.trace(T, offset=-1)
    sp.linalg.solve(M, v, transposed=True), sp.linalg.solve(H, R.T, assume_a="pos"), sp.linalg.inv(Z)
    sp.linalg.solve(Z, v, assume_a="sym"), sp.linalg.solve(M, z, lower=True, assume_a="her")
    sp.linalg.solve(M, v, assume_a="upper triangular"), sp.linalg.solve(M, v, assume_a="diagonal")
    sp.linalg.solve_triangular(M, v), sp.linalg.solve_triangular(M, Z, "T", lower=True, unit_diagonal=True)
    sp.linalg.solve_triangular(Z, z, 2), sp.linalg.solve_triangular(Z, M, lower=True, unit_diagonal=True)
    sp.linalg.det(M), sp.linalg.norm(R, 1), sp.linalg.cholesky(S), sp.linalg.svdvals(R), sp.linalg.svd(R)[2] ** 2
    sp.linalg.cho_solve(sp.linalg.cho_factor(H), v), sp.linalg.cho_solve((Z, True), M)
    sp.linalg.lu_factor(M[::-1]), sp.linalg.lu_solve(sp.linalg.lu_factor(Z[::-1]), v, trans=2)
    sp.linalg.lu(Z[::-1, 1:]), sp.linalg.lu(R[::-1], permute_l=True), sp.linalg.lu(M[[1, 2, 0]], p_indices=True)
    sp.linalg.qr(R.T), sp.linalg.qr(R.T, mode="economic"), sp.linalg.qr(R.T, mode="r")
    sp.linalg.lstsq(R.T, v), sp.linalg.lstsq(R, R), sp.linalg.lstsq(R.T, v, lapack_driver="gelsy")[:3]
    sp.linalg.pinv(R, atol=0.6, return_rank=True), sp.linalg.pinvh(M, lower=False)
    sp.linalg.eigh(M, S, subset_by_index=[1, 2])[1] ** 2, sp.linalg.eigvalsh(Z, H, lower=False, type=2)
    abs(sp.linalg.eigh(Z, H, type=3)[1]), sp.linalg.eigh(M, eigvals_only=True)
    sp.linalg.eigh_tridiagonal(v, x[1:])[1] ** 2, sp.linalg.eigvalsh_tridiagonal(v, x[1:], "i", (0, 1))
    abs(sp.linalg.eig(Z[2:, 2:])[1]).sum(1), abs(sp.linalg.eigvals(M, S)).sum()
    sp.linalg.polar(M), sp.linalg.polar(Z[:2], "left"), sp.linalg.orthogonal_procrustes(R.T, M[:, 1:])
    sp.linalg.expm(M), sp.linalg.expm(Z[1:, 1:]), sp.linalg.cosm(M[2:, 2:]), sp.linalg.sinm(Z[2:, 2:])
    sp.linalg.sqrtm(M), sp.linalg.sqrtm(Z)
    sp.linalg.solve_sylvester(M[1:, 1:], S, R), sp.linalg.solve_continuous_lyapunov(Z, H)
    sp.linalg.solve_discrete_lyapunov(Z / 8, H)
    sp.linalg.toeplitz(z), sp.linalg.toeplitz(x, w), sp.linalg.hankel(x), sp.linalg.hankel(w, z), sp.linalg.circulant(R)
    sp.linalg.block_diag(R, z, s), sp.linalg.companion(v), sp.linalg.khatri_rao(R, Z)
    sp.linalg.solveh_banded(np.stack([z, 4 + x]), v), sp.linalg.solveh_banded(np.stack([6 + x, v, y]), Z, lower=True)
    """),
    case("sp.linalg.logm(M)", widens=True),
    case(_BAND.format("M")),
    case(_BAND.format("Z")),
]
