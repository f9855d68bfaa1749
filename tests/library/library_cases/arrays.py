from library_cases import cases

MAKING = """
    np.array([[np.cos(x[0]), 0], [0.1, x[1]]]), np.array((x, v), ndmin=3), np.array([z[0], 1.5]), np.array(s)
    np.array([i[0], 2], dtype=float), np.array(R, order="F"), np.array(x, complex), np.asarray([x, [1, 2, 3, 4]])
    np.asarray(x), np.asanyarray(s), np.ascontiguousarray(R.T), np.asfortranarray(R), np.ascontiguousarray(s)
    np.copy(R), np.astype(i, np.int32), np.from_dlpack(x), np.fromiter((t * t for t in x), x.dtype, 3)
    np.full((2, 3), s), np.full((2, 4), v, order="F"), np.full(2, z[0]), np.full_like(R, s), np.full_like(i, 2.5 * s)
    np.zeros_like(R), np.ones_like(z, shape=2), np.empty_like(i).shape, np.ones_like(R.T) * s, np.full_like(x, 3) * x
    np.zeros(2, like=x), np.ones(2, int, like=x), np.empty(3, like=x).shape, np.arange(1, 4, like=x)
    np.linspace(x[0], x[1], 5), np.linspace(0, v, 3, endpoint=False, axis=-1), np.linspace(z[0], 2, 4, retstep=True)
    np.linspace(s, 2, 1), np.linspace(s, 2, 0), np.linspace(-9 * s, 4, 5, dtype=int), np.linspace(x, R, 3, axis=1)
    np.logspace(s, 2, 4), np.logspace(0, x, 3, base=2.0, axis=1), np.logspace(0, s, 3, base=x)
    np.geomspace(s, 9, 4), np.geomspace(-x, -2, 3, endpoint=False), np.geomspace(z[0], z[1], 4)
    np.meshgrid(x, w), np.meshgrid(x, i, R, indexing="ij"), np.meshgrid(x, w, s, sparse=True), np.meshgrid(x)
    R[np.ix_(i[:2], [True, False, True, True])], np.indices((2, 3)) * s, np.fromfunction(lambda a, c: a * s + c, (2, 3))
    np.r_[x, 0.5, 1:3, s], np.r_[0:s:3j, [1, 2]], np.c_[x, v], np.c_[M, x], np.r_["0,2", x, v], np.r_["1,2,0", x, v]
    np.r_[i.astype(np.int32), 1], np.r_[i.astype(np.int32), [1]], np.r_[b, 2]
    np.mgrid[0:s:3j, 1:3], np.ogrid[s:2:2j, 0:s:3j], np.mgrid[s:1:4j], x[np.s_[1::2]]
    np.eye(3, 4, i[0]), np.identity(2, like=x), np.tri(4, 3, -i[0], bool), np.diag_indices(2)[0] * s
    np.tril(T, 1), np.triu(Z, -1), np.tril(x), np.triu(M, i[0]), np.tril(M > 0)
    np.diag(x), np.diag(z, -1), np.diag(R, 1), np.diag(b), np.diagflat(R[:2, :2], 1), np.diagonal(T, -1, 2, 1)
    np.vander(v), np.vander(z, 3, True), np.vander(i, 2), np.vander(x - x[0], 4), np.vander(x, 0)
    M[np.diag_indices_from(M)], R[np.tril_indices_from(R, 1)], R[np.triu_indices_from(R)]
    np.size(T), np.size(T, 1), np.isscalar(x[0]), np.isscalar(x), np.iterable(x), np.iterable(x[0])
    np.iscomplexobj(z), np.isrealobj(z), np.can_cast(i, bool), np.result_type(x, z).itemsize == z.itemsize
    np.common_type(x, z) is z.dtype.type, np.finfo(x.dtype).bits // x.itemsize, np.broadcast_shapes(x.shape, (2, 1))
"""

REARRANGING = """
    np.reshape(T, (4, -1)), np.reshape(R, 12, order="F"), np.ravel(T, "F"), np.ravel(s), np.reshape(R, -1, copy=True)
    np.squeeze(R[None, :, None]), np.squeeze(R[None, :1], 0), np.expand_dims(R, (0, -1)), np.expand_dims(s, 0)
    np.atleast_1d(s), np.atleast_1d(s, x), np.atleast_2d(s, x, R), np.atleast_3d(s, x, R, T)
    np.transpose(T), np.permute_dims(T, (1, -1, 0)), np.swapaxes(T, 0, -2), np.matrix_transpose(T)
    np.moveaxis(T, 0, -1), np.moveaxis(T, (0, 1), (2, 0))
    np.rollaxis(T, 2), np.rollaxis(T, 0, 3), np.rollaxis(T, 0, -1)
    np.flip(T), np.flip(T, (0, -1)), np.flipud(Z), np.fliplr(R), [np.rot90(T, k, (2, 1)) for k in range(-1, 4)]
    np.roll(R, 5), np.roll(R, -1, 0), np.roll(R, (1, 2), (0, 1)), np.roll(T, 1, (1, 2)), np.roll(x, (1, 2), 0)
    np.roll(w, i[0]), np.roll(R, -i[:2] - 5, (1, 0)), np.roll(R, i[2])
    np.broadcast_arrays(x, R, s, i), np.real(z), np.imag(z), np.real(x), np.imag(x), np.angle(z), np.angle(v, deg=True)
    np.lib.stride_tricks.sliding_window_view(w, 3), np.lib.stride_tricks.sliding_window_view(R, (2, 4))
    np.lib.stride_tricks.sliding_window_view(np.tile(R, 10).T, (35, 2), (0, 0))
    np.hstack([x, 1.0, s]), np.hstack((R, R[:, :1])), np.vstack([x, R]), np.dstack([R, R]), np.column_stack([x, M, z])
    np.concat(T, axis=1), np.stack(R, 1), np.vstack([i, b], dtype=np.int32), np.append(R, s), np.append(R, M, 0)
    np.block([[M, x[:, None]], [v, 1]]), np.block([s, x]), np.block([[s], [2]]), np.block([[[x]], [[v]]]), np.block(x)
    np.split(x, 2), np.split(R, [1, 3, 9], -1), np.array_split(w, 3), np.array_split(x, 6), np.split(x, [3, 1])
    np.hsplit(R, 2), np.hsplit(x, [1]), np.vsplit(R, 3), np.dsplit(T, [1]), np.unstack(R, axis=1)
    np.tile(x, 2), np.tile(R, (2, 1, 2)), np.tile(s, 3), np.tile(R, 0), np.resize(R, (5, 3)), np.resize(z, 3)
    np.repeat(R, 2), np.repeat(R, [1, 0, 2], 0), np.repeat(s, 3), np.repeat(T, [2], -2), np.repeat(R, 0, 1)
    np.delete(x, -1), np.delete(R, [0, 2], 1), np.delete(R, np.s_[::5]), np.delete(x, onp.arange(4) > 2)
    np.delete(w, i[0]), np.delete(R, i[1] - 1, 0), np.insert(w, i[0], x), np.insert(R, i[1] - 1, 2.0, 1)
    np.insert(x, 0, s), np.insert(R, 1, x[:3], 1), np.insert(R, [1], M[:3, :2], 1), np.insert(x, [3, -4, 3], v[:3])
    np.insert(R, np.s_[1:3], s, 0), np.insert(x, 4, [1, 2]), np.insert(R, -2, s)
    np.pad(R, 1), np.pad(z, (0, 2), constant_values=1j), np.pad(R, ((1, 0), (1, 2)), constant_values=x[:2])
    [np.pad(R, ((1, 2), (3, 0)), mode) for mode in ("edge", "wrap", "reflect", "symmetric")]
    [np.pad(a, (11, 7), mode) for mode in ("wrap", "reflect", "symmetric") for a in (x[:3], x[:1])]
    [np.pad(x, (2, 13), mode, reflect_type="odd") for mode in ("reflect", "symmetric")]
    np.pad(R, (2, 1), "linear_ramp", end_values=(s, 1)), np.pad(i, 3, "linear_ramp"), np.pad(x, 1, "empty")[1:-1]
    np.pad(R, 1, "mean"), np.pad(w, 2, "maximum", stat_length=(2, 3)), np.pad(R, 1, "minimum"), np.pad(i, 1, "mean")
    np.pad(w, (1, 2), "median")
"""

INDEXING = """
    np.take(R, i), np.take(R, [[0, -1]], 1), np.take(x, 3 * i - 4, mode="wrap"), np.take(z, 3 * i - 4, mode="clip")
    np.take(x, b), np.take(x, [9, -2], mode="clip"), np.take(R, 1, 0), np.take(x, [])
    np.take_along_axis(R, i[None], 1), np.take_along_axis(R, i, None), np.take_along_axis(M, i[:, None], axis=1)
    np.compress([0, 1, 1], R, 1), np.compress([True, False, True], R), np.extract(onp.eye(4), M)
    np.choose(i, [x, 1.0, s, R]), np.choose(i - 1, R, mode="wrap"), np.choose(i, (x, z), mode="clip")
    np.select([x < 0.3, x < 0.8], [x**2, R], s), np.select([b], [i])
    np.piecewise(v, [v < 0, v > 0.9], [np.sin, 2.0, lambda t: t * s]), np.piecewise(s, s > 0, [np.exp])
    np.piecewise(x, [onp.arange(4) > 0], [lambda t, c: c * (t - t.mean()), s], 2)
    np.unravel_index(3 * i, (3, 4)), np.unravel_index(i[0], (2, 2, 2), "F"), np.ravel_multi_index((i, i[0]), (4, 5))
    np.ravel_multi_index([i - 1, i], (2, 3), ("wrap", "clip"), "F")
    (a := R.copy(), np.put(a, i + 3, x[:3]), np.put(a, [40, -3], s, "clip"))[0]
    (a := M.copy(), np.put_along_axis(a, i[:, None], x[:, None], 1), np.put_along_axis(a, i[:2], s, None))[0]
    (a := R.copy(), np.putmask(a, R > 0, w))[0], (a := R.copy(), np.place(a, R > 0, x))[0]
    (a := np.ones((3, 4), x.dtype), np.copyto(a, x, where=R > 0), np.copyto(a[0], 2.0))[0]
    (a := R.copy(), np.fill_diagonal(a, x[:2]))[0], (a := np.tile(R.T, (3, 1)), np.fill_diagonal(a, s, True))[0]
    np.apply_along_axis(lambda r, c: r[:2, None] * r * c, 1, T, s), np.apply_along_axis(lambda r: r.sum(), 0, R)
    np.apply_along_axis(lambda r: [r[0] * s, s], -1, onp.eye(2, dtype=s.dtype)), np.apply_over_axes(np.sum, T, [0, 2])
    np.vectorize(lambda p, q: (p * q, p > q))(x[:, None], w), np.vectorize(lambda p: p * s)(onp.ones(2, s.dtype))
    np.vectorize(lambda m, u: m @ u, signature="(m,n),(n)->(m)")(T[:, None], R)
    np.vectorize(lambda p, n: p**n, excluded={"n"}, otypes=[complex])(x, n=2), np.vectorize(np.sin)(s)
"""

METHODS = """
    R.take(i, 1), R.repeat(2, 0), R.compress([1, 0, 1], 0), i.choose([x, v, s, x]), z.conj(), z.conjugate()
    R.flat[5], R.T.flat[1::3], R.flat[i], list(x.flat), R.nbytes // R.itemsize, R.copy("F"), R.astype(R.dtype, "C")
    (a := R.copy(), a.put(i, x), a.flat.__setitem__(np.s_[5::3], v[:2]), a.T.flat.__setitem__(-1, s))[0]
    divmod(v, 0.3), divmod(7, i + 1), round(9 * s), round(x[2] * 3, 1), z.view(z.real.dtype), R.view(z.dtype)
    R.sum(0, where=R > 0, initial=s), R.max(1, None, True), R.std(0, None, None, 2), R.dot(x, out=x[:3].copy())
    x.searchsorted(y), x.round(0, x.copy()), (a := w.copy(), a.partition(2))[0][2], w.argpartition(2)[2]
    i << 2, 64 >> i, i.copy().__ilshift__(i), i.copy().__irshift__(1)
    x * x[:1].item(), x * R.item(5), x * R.item(1, 2), x * sum(R.tolist()[1])
"""

CASES = [*cases(MAKING), *cases(REARRANGING), *cases(INDEXING), *cases(METHODS)]
