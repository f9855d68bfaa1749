from library_cases import cases

CASES = [
    *cases("""
        np.dot(x, y), np.dot(R, z), np.dot(s, R), np.dot(R, T.transpose(0, 2, 1)), np.dot(i, i), np.vdot(Z, H)
        np.inner(R, T), np.inner(s, z), np.outer(R, z), np.kron(R, z), np.trace(Z, 1), np.trace(T, 0, 1, 2)
        np.tensordot(T, R), np.tensordot(T, Z, (2, 0)), np.tensordot(T, R, ([2, 1], [1, 0])), np.tensordot(x, y, 0)
        np.vecdot(Z, z), np.vecdot(R, T, axis=-2, keepdims=True), np.matvec(T, z), np.vecmat(z, Z)
        np.einsum("ij,j", R, z), np.einsum("ii->i", M), np.einsum("...k,kl,l->...", T, M, x, optimize=True)
        np.einsum(R, [0, 1], M, [1, 2]), np.einsum(T, [..., 30], x, [30], [30, ...]), np.einsum("i,->", x, 2.0)
        np.einsum("ij,jk,k", R, M, x, optimize=np.einsum_path("ij,jk,k", R, M, x)[0])
        np.cross(R[:, :3], z[:3]), np.cross(R, R**2, axis=0), np.cross(R, M[:, :3], axisa=0, axisc=0)
        np.diff(T, 2), np.diff(R, axis=0, prepend=s, append=M), np.diff(b)
        np.ediff1d(R, s, [1, 2]), np.diff(z, prepend=0)
        np.gradient(w), np.gradient(R, s, x, edge_order=2), np.gradient(Z, x, axis=0), np.gradient(T, 0.1, axis=(0, 2))
        np.gradient(w, s, edge_order=2), np.gradient(i)
        np.trapezoid(R, x), np.trapezoid(Z, dx=s, axis=0), np.trapezoid(T, T**2, axis=1), np.trapezoid(M, x, axis=0)
        np.interp(y, x, v), np.interp(w, x, z, s, -1), np.interp(w - 0.07, y, v, period=s + 0.3)
        np.interp(w, x[:1], v[:1])
        np.interp(R, onp.linspace(-1, 1.1, 24), T.ravel())
        np.unwrap(9 * w), np.unwrap(3 * R, axis=0, period=s), np.unwrap(9 * w, 7.0), np.unwrap(5 * i, period=4)
        np.polyval(v, R), np.polyval(R, z), np.polyval([2], x), np.polyval(onp.cos(onp.arange(70)).astype(x.dtype), x)
        np.polyadd(v, w), np.polysub(w, z), np.polydiv(w, v), np.polydiv(v, w)
        np.polydiv(z, x[:1])[0], np.poly(v), np.poly(z)
        np.polymul(v, w)
        np.poly(M)
    """),
    *cases(
        """
        np.polyder(w, 2), np.polyint(z), np.polyint(v, 2, [s, 1])
        np.polyfit(w, w**4, 2), np.polyfit(x, M, 1, w=y, cov=True), np.polyfit(x, v, 2, full=True)[:2]
        """,
        widens=True,
    ),
]
