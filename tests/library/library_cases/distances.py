from library_cases import cases

CASES = cases("""
    [sp.spatial.distance.cdist(R, M, name) for name in ("cityblock", "chebyshev", "seuclidean", "mahalanobis")]
    [sp.spatial.distance.pdist(R, name, w=x) for name in ("sqeuclidean", "cosine", "correlation", "canberra")]
    sp.spatial.distance.cdist(R, R), sp.spatial.distance.pdist(R, "minkowski", p=3, w=x)
    sp.spatial.distance.pdist(R, "braycurtis"), sp.spatial.distance.pdist(R, "correlation")
    sp.spatial.distance.squareform(w[:6]), sp.spatial.distance.squareform(M, checks=False)
""")
