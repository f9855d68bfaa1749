from library_cases import cases

CASES = cases("""
    np.fft.fft(z), np.fft.fft(w), np.fft.fft(R, 5, 0, "ortho"), np.fft.fft(Z, n=3, norm="forward"), np.fft.fft(i)
    np.fft.ifft(z), np.fft.ifft(x), np.fft.ifft(Z, 6, 0, "ortho"), np.fft.ifft(w, n=1, norm="forward")
    np.fft.rfft(x), np.fft.rfft(w, 7, 0, "ortho"), np.fft.rfft(T, 6, 1)
    np.fft.ihfft(x), np.fft.ihfft(w, 5, 0, "forward")
    np.fft.irfft(z), np.fft.irfft(z, 7), np.fft.irfft(Z, 4, 0, "ortho"), np.fft.irfft(x, 10, norm="forward")
    np.fft.hfft(z), np.fft.hfft(Z, 5, 0, "forward"), np.fft.irfft(np.fft.rfft(x) * 1j * onp.arange(3), 4)
    np.fft.fft2(T), np.fft.ifft2(Z, (3, 5)), np.fft.rfft2(T, axes=(2, 1)), np.fft.irfft2(Z, (3, 5), norm="ortho")
    np.fft.fftn(T), np.fft.ifftn(Z, (-1, 2), (0, 1)), np.fft.rfftn(T, (4, 3), (0, 2)), np.fft.irfftn(Z)
    np.fft.fftn(Z, axes=(0, 0)), abs(np.fft.fftshift(np.fft.fft2(R))) ** 2
    np.fft.fftshift(T), np.fft.fftshift(Z, 1), np.fft.ifftshift(T, (1, 2)), np.fft.ifftshift(w)
    sp.fft.fft(z, workers=2), sp.fft.ifft(z), sp.fft.rfft(w), sp.fft.irfft(z), sp.fft.hfft(z), sp.fft.ihfft(w)
    sp.fft.fft2(R), sp.fft.ifft2(R), sp.fft.rfft2(R), sp.fft.irfft2(Z), sp.fft.hfft2(Z), sp.fft.ihfft2(R)
    sp.fft.fftn(T, (2, 5)), sp.fft.ifftn(Z, 3, 0), sp.fft.rfftn(T), sp.fft.irfftn(Z, (3, 3))
    sp.fft.hfftn(Z, (3, 5), norm="ortho"), sp.fft.ihfftn(T, axes=(2, 0)), sp.fft.fftshift(w), sp.fft.ifftshift(w)
    [(sp.fft.dct(w, kind), sp.fft.idct(R, kind, 5, 0, "ortho")) for kind in (1, 2, 3, 4)]
    [(sp.fft.dst(x, kind, 3, norm="ortho"), sp.fft.idst(w, kind, orthogonalize=True)) for kind in (1, 2, 3, 4)]
    sp.fft.dctn(R, norm="forward"), sp.fft.idctn(z), sp.fft.dstn(R, 1, (2, -1)), sp.fft.idstn(T, 3, axes=1)
""")
CASES += cases(
    "np.fft.fftfreq(5, s), np.fft.rfftfreq(6, s), sp.fft.fftfreq(4, d=s), sp.fft.rfftfreq(5, s)", widens=True
)
