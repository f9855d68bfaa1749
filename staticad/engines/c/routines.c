// What only whole programs in C99 need. `library.py` tells how to read this file.

// The first failure stands: later ones may only follow from it.
INLINE void report_failure(int *status, int code) {
  if (*status == 0) *status = code;
}

// POSIX has these in libm, but C99 does not declare them.
double j0(double);

double j1(double);

double y0(double);

double y1(double);

typedef struct { T *at; i64 down, across; } matrix_T;

#define AT(matrix, i, j) (matrix).at[(i) * (matrix).down + (j) * (matrix).across]

INLINE matrix_T matrix_at_T(const T *at, i64 down, i64 across) {
  const matrix_T matrix = {(T *)at, down, across};
  return matrix;
}

INLINE matrix_T transposed_T(matrix_T a) { return matrix_at_T(a.at, a.across, a.down); }

INLINE matrix_T from_row_T(matrix_T a, i64 row) { return matrix_at_T(&AT(a, row, 0), a.down, a.across); }

static void copy_T(matrix_T from, matrix_T to, i64 m, i64 n) {
  for (i64 i = 0; i < m; ++i)
    for (i64 j = 0; j < n; ++j) AT(to, i, j) = AT(from, i, j);
}

static void fill_R(matrix_T a, i64 m, i64 n, T diagonal, T elsewhere) {
  for (i64 i = 0; i < m; ++i)
    for (i64 j = 0; j < n; ++j) AT(a, i, j) = i == j ? diagonal : elsewhere;
}

// A matrix that has no answer gives NaN throughout.
static int succeeds_R(int condition, matrix_T out, i64 m, i64 n) {
  if (!condition) fill_T(out, m, n, NAN, NAN);
  return condition;
}

// The largest magnitude. It is not finite if some entry is not.
static T largest_R(matrix_T a, i64 m, i64 n) {
  T largest = 0;
  for (i64 i = 0; i < m; ++i)
    for (i64 j = 0; j < n; ++j) largest = maximum_T(largest, abs_T(AT(a, i, j)));
  return largest;
}

static int is_finite_R(matrix_T a, i64 m, i64 n) { return largest_T(a, m, n) < INFINITY; }

static void swap_columns_R(matrix_T a, i64 m, i64 p, i64 q) {
  for (i64 i = 0; i < m; ++i) {
    const T x = AT(a, i, p);
    AT(a, i, p) = AT(a, i, q);
    AT(a, i, q) = x;
  }
}

// After the factors come two columns: the order of the rows, and the exchange that each step made.
static void lu_R(matrix_T out, matrix_T a, i64 m, i64 n) {
  if (!succeeds_T(is_finite_T(a, m, n), out, m, n + 2)) return;
  copy_T(a, out, m, n);
  for (i64 i = 0; i < m; ++i) AT(out, i, n) = AT(out, i, n + 1) = (T)i;
  for (i64 k = 0; k < m && k < n; ++k) {
    i64 best = k;
    for (i64 i = k + 1; i < m; ++i)
      if (abs_T(AT(out, i, k)) > abs_T(AT(out, best, k))) best = i;
    swap_columns_T(transposed_T(out), n + 1, k, best);
    AT(out, k, n + 1) = (T)best;
    if (AT(out, k, k) == 0) continue;
    for (i64 i = k + 1; i < m; ++i) {
      const T factor = AT(out, i, k) /= AT(out, k, k);
      for (i64 j = k + 1; j < n; ++j) AT(out, i, j) -= factor * AT(out, k, j);
    }
  }
}

static void cholesky_R(matrix_T out, matrix_T a, i64 n) {
  if (!succeeds_T(is_finite_T(a, n, n), out, n, n)) return;
  for (i64 i = 0; i < n; ++i) {
    for (i64 j = 0; j <= i; ++j) {
      T rest = AT(a, i, j);
      for (i64 k = 0; k < j; ++k) rest -= AT(out, i, k) * AT(out, j, k);
      if (j == i && !succeeds_T(rest > 0, out, n, n)) return;
      AT(out, i, j) = j == i ? MATH(sqrt)(rest) : rest / AT(out, j, j);
    }
    for (i64 j = i + 1; j < n; ++j) AT(out, i, j) = 0;
  }
}

static int is_regular_R(matrix_T a, i64 n, int lower, int unit) {
  const matrix_T below = lower ? a : transposed_T(a);
  for (i64 i = 0; i < n; ++i)
    if (!is_finite_T(from_row_T(below, i), 1, i + !unit) || (!unit && AT(a, i, i) == 0)) return 0;
  return 1;
}

static void substitute_R(matrix_T a, T *x, i64 n, int lower, int unit) {
  for (i64 step = 0; step < n; ++step) {
    const i64 i = lower ? step : n - 1 - step, first = lower ? 0 : i + 1;
    T rest = x[i];
    for (i64 j = first; j < first + step; ++j) rest -= AT(a, i, j) * x[j];
    x[i] = unit ? rest : rest / AT(a, i, i);
  }
}

static void triangular_solve_R(matrix_T out, T *x, matrix_T a, matrix_T b, i64 m, i64 n, int lower, int unit) {
  if (!succeeds_T(is_regular_T(a, m, lower, unit), out, m, n)) return;
  for (i64 j = 0; j < n; ++j) {
    for (i64 i = 0; i < m; ++i) x[i] = AT(b, i, j);
    substitute_T(a, x, m, lower, unit);
    for (i64 i = 0; i < m; ++i) AT(out, i, j) = x[i];
  }
}

static i64 ordered_row_R(matrix_T factors, i64 m, i64 i) {
  const T row = AT(factors, i, m);
  return row >= 0 && row < m ? (i64)row : i;
}

static void lu_solve_R(matrix_T out, T *x, matrix_T factors, matrix_T b, i64 m, i64 n, int transposed) {
  const matrix_T a = transposed ? transposed_T(factors) : factors;
  if (!succeeds_T(is_regular_T(factors, m, 1, 1) && is_regular_T(factors, m, 0, 0), out, m, n)) return;
  for (i64 j = 0; j < n; ++j) {
    for (i64 i = 0; i < m; ++i) x[i] = AT(b, transposed ? i : ordered_row_T(factors, m, i), j);
    substitute_T(a, x, m, 1, !transposed);
    substitute_T(a, x, m, 0, transposed);
    for (i64 i = 0; i < m; ++i) AT(out, transposed ? ordered_row_T(factors, m, i) : i, j) = x[i];
  }
}

// Apply the reflection whose vector is below the diagonal in column k of w, to the columns of x from `first` on.
static void reflect_R(matrix_T x, matrix_T w, T tau, i64 m, i64 n, i64 k, i64 first) {
  for (i64 j = first; j < n; ++j) {
    f64 along = AT(x, k, j);
    for (i64 i = k + 1; i < m; ++i) along += AT(w, i, k) * AT(x, i, j);
    AT(x, k, j) -= (T)along * tau;
    for (i64 i = k + 1; i < m; ++i) AT(x, i, j) -= (T)along * tau * AT(w, i, k);
  }
}

// Q, and under it R, by Householder's reflections with LAPACK's signs.
static void qr_R(matrix_T out, T *room, matrix_T a, i64 m, i64 n) {
  const matrix_T w = matrix_at_T(room + n, 1, m);
  if (!succeeds_T(is_finite_T(a, m, n), out, m + n, n)) return;
  copy_T(a, w, m, n);
  for (i64 k = 0; k < n; ++k) {
    const T below = largest_T(matrix_at_T(&AT(w, k, k) + 1, 1, 0), m - k - 1, 1);
    const T scale = maximum_T(below, abs_T(AT(w, k, k)));
    f64 squares = 0;
    room[k] = 0;
    if (below == 0) continue;
    for (i64 i = k; i < m; ++i) {
      AT(w, i, k) /= scale;
      squares += AT(w, i, k) * AT(w, i, k);
    }
    const T alpha = AT(w, k, k), beta = (T)-copysign(sqrt(squares), alpha);
    room[k] = (beta - alpha) / beta;
    AT(w, k, k) = beta * scale;
    for (i64 i = k + 1; i < m; ++i) AT(w, i, k) /= alpha - beta;
    reflect_T(w, w, room[k], m, n, k, k + 1);
  }
  fill_T(out, m, n, 1, 0);
  for (i64 k = n - 1; k >= 0; --k) reflect_T(out, w, room[k], m, n, k, k);
  for (i64 i = 0; i < n; ++i)
    for (i64 j = 0; j < n; ++j) AT(out, m + i, j) = j < i ? 0 : AT(w, i, j);
}

// Of the smaller angle by which Jacobi's method makes the symmetric matrix [[pp, pq], [pq, qq]] diagonal.
static f64 jacobi_tangent(f64 pp, f64 pq, f64 qq) {
  const f64 cotangent = (qq - pp) / (2 * pq);
  return copysign(1, cotangent) / (fabs(cotangent) + hypot(cotangent, 1));
}

static void rotate_columns_R(matrix_T a, i64 m, i64 p, i64 q, f64 tangent) {
  const f64 cosine = 1 / sqrt(1 + tangent * tangent), sine = tangent * cosine, half = sine / (1 + cosine);
  for (i64 i = 0; i < m; ++i) {
    const f64 x = AT(a, i, p), y = AT(a, i, q);
    AT(a, i, p) = (T)(x - sine * (y + half * x));
    AT(a, i, q) = (T)(y + sine * (x - half * y));
  }
}

// By their entries in one row, times `sign`.
static void sort_columns_R(matrix_T a, i64 m, i64 n, i64 row, T sign) {
  for (i64 p = 0; p < n; ++p) {
    i64 least = p;
    for (i64 q = p + 1; q < n; ++q)
      if (sign * AT(a, row, q) < sign * AT(a, row, least)) least = q;
    swap_columns_T(a, m, p, least);
  }
}

#define MOST_SWEEPS 100

// A row of ascending eigenvalues, and under each its vector.
static void eigh_R(matrix_T out, T *room, matrix_T a, i64 n) {
  const matrix_T w = matrix_at_T(room, 1, n), vectors = from_row_T(out, 1);
  const T scale = largest_T(a, n, n);
  int turned = 1;
  if (!succeeds_T(scale < INFINITY, out, 1 + n, n)) return;
  for (i64 i = 0; i < n; ++i)
    for (i64 j = 0; j <= i; ++j) AT(w, i, j) = AT(w, j, i) = scale > 0 ? AT(a, i, j) / scale : 0;
  fill_T(vectors, n, n, 1, 0);
  for (int sweep = 0; turned && sweep < MOST_SWEEPS; ++sweep) {
    turned = 0;
    for (i64 p = 0; p < n; ++p)
      for (i64 q = p + 1; q < n; ++q) {
        const f64 pp = AT(w, p, p), pq = AT(w, p, q), qq = AT(w, q, q);
        if (fabs(pq) <= EPSILON * fmax(sqrt(fabs(pp * qq)), EPSILON) / 2) continue;
        const f64 tangent = jacobi_tangent(pp, pq, qq);
        rotate_columns_T(w, n, p, q, tangent);
        rotate_columns_T(transposed_T(w), n, p, q, tangent);
        rotate_columns_T(vectors, n, p, q, tangent);
        AT(w, p, p) = (T)(pp - tangent * pq);
        AT(w, q, q) = (T)(qq + tangent * pq);
        AT(w, p, q) = AT(w, q, p) = 0;
        turned = 1;
      }
  }
  for (i64 j = 0; j < n; ++j) AT(out, 0, j) = AT(w, j, j) * scale;
  if (succeeds_T(!turned, out, 1 + n, n)) sort_columns_T(out, 1 + n, n, 0, 1);
}

static f64 column_product_R(matrix_T a, i64 m, i64 p, i64 q) {
  f64 total = 0;
  for (i64 i = 0; i < m; ++i) total += (f64)AT(a, i, p) * AT(a, i, q);
  return total;
}

// Make column j orthogonal to the earlier ones, from the axis that they leave the most of.
static void complete_basis_R(matrix_T u, i64 m, i64 j) {
  i64 axis = 0;
  for (i64 i = 1; i < m; ++i)
    if (column_product_T(transposed_T(u), j, i, i) < column_product_T(transposed_T(u), j, axis, axis)) axis = i;
  for (i64 i = 0; i < m; ++i) AT(u, i, j) = i == axis;
  for (int pass = 0; pass < 2; ++pass)
    for (i64 k = 0; k < j; ++k) {
      const T along = (T)column_product_T(u, m, k, j);
      for (i64 i = 0; i < m; ++i) AT(u, i, j) -= along * AT(u, i, k);
    }
}

// U, under it a row of descending singular values, and then V. Columns are rotated until all are orthogonal.
static void svd_R(matrix_T out, matrix_T a, i64 m, i64 n) {
  const T scale = largest_T(a, m, n);
  const f64 vanishing = (f64)EPSILON * EPSILON * EPSILON * EPSILON, slant = EPSILON * (1 + sqrt((f64)m));
  int turned = 1;
  if (!succeeds_T(scale < INFINITY, out, m + 1 + n, n)) return;
  for (i64 i = 0; i < m; ++i)
    for (i64 j = 0; j < n; ++j) AT(out, i, j) = scale > 0 ? AT(a, i, j) / scale : 0;
  fill_T(from_row_T(out, m + 1), n, n, 1, 0);
  for (int sweep = 0; turned && sweep < MOST_SWEEPS; ++sweep) {
    turned = 0;
    for (i64 p = 0; p < n; ++p)
      for (i64 q = p + 1; q < n; ++q) {
        const f64 pp = column_product_T(out, m, p, p), qq = column_product_T(out, m, q, q);
        const f64 pq = column_product_T(out, m, p, q);
        if (fmin(pp, qq) <= vanishing || fabs(pq) <= slant * sqrt(pp * qq)) continue;
        rotate_columns_T(out, m, p, q, jacobi_tangent(pp, pq, qq));
        rotate_columns_T(from_row_T(out, m + 1), n, p, q, jacobi_tangent(pp, pq, qq));
        turned = 1;
      }
  }
  for (i64 j = 0; j < n; ++j) AT(out, m, j) = (T)sqrt(column_product_T(out, m, j, j));
  if (!succeeds_T(!turned, out, m + 1 + n, n)) return;
  sort_columns_T(out, m + 1 + n, n, m, -1);
  for (i64 j = 0; j < n; ++j) {
    if (column_product_T(out, m, j, j) <= vanishing) complete_basis_T(out, m, j);
    const T length = (T)sqrt(column_product_T(out, m, j, j));
    for (i64 i = 0; i < m; ++i) AT(out, i, j) /= length;
    AT(out, m, j) *= scale;
  }
}

// NaN comes last.
INLINE int precedes_R(T a, T b) { return a < b || (b != b && a == a); }

INLINE int precedes_T(T a, T b) { return a < b; }

// A stable merge sort of one row.
static void argsort_T(matrix_i64 out, i64 *room, matrix_T a, i64 n) {
  i64 *from = room, *to = room + n;
  for (i64 i = 0; i < n; ++i) from[i] = i;
  for (i64 run = 1; run < n; run *= 2) {
    i64 *const merged = to;
    for (i64 start = 0; start < n; start += 2 * run) {
      const i64 middle = minimum_i64(start + run, n), stop = minimum_i64(middle + run, n);
      for (i64 k = start, i = start, j = middle; k < stop; ++k) {
        const int right = i == middle || (j < stop && precedes_T(AT(a, 0, from[j]), AT(a, 0, from[i])));
        merged[k] = from[right ? j++ : i++];
      }
    }
    to = from;
    from = merged;
  }
  for (i64 i = 0; i < n; ++i) AT(out, 0, i) = from[i];
}

// The Fourier transform of the n complex numbers at x, which has room for as many more. It gives where the result is.
// After each pass, x holds the transforms of length `done` of all its n / done interleaved parts.
static T *fourier_R(T *x, const T *roots, i64 n) {
  T *y = x + 2 * n;
  for (i64 done = 1, radix = 2; done < n; done *= radix) {
    T *const next = y;
    while (n / done % radix) ++radix;
    const i64 parts = n / done / radix;
    for (i64 part = 0; part < parts; ++part)
      for (i64 k = 0; k < done * radix; ++k, y += 2) {
        const T *term = x + 2 * (part * done + k % done);
        T re = term[0], im = term[1];
        for (i64 j = 1; j < radix; ++j) {
          const T *root = roots + 2 * (j * k * parts % n);
          term += 2 * parts * done;
          re += term[0] * root[0] - term[1] * root[1];
          im += term[0] * root[1] + term[1] * root[0];
        }
        y[0] = re;
        y[1] = im;
      }
    y = x;
    x = next;
  }
  return x;
}

// Whether the frequency has a conjugate in the other half of the spectrum.
INLINE int is_paired(i64 k, i64 n) { return k > 0 && 2 * k < n; }

static void dft_R(matrix_T out, T *x, const T *roots, matrix_T re, matrix_T im, i64 n, T scale) {
  for (i64 k = 0; k < n; ++k) {
    x[2 * k] = AT(re, 0, k);
    x[2 * k + 1] = AT(im, 0, k);
  }
  x = fourier_T(x, roots, n);
  for (i64 k = 0; k < n; ++k) {
    AT(out, 0, k) = scale * x[2 * k];
    AT(out, 0, n + k) = scale * x[2 * k + 1];
  }
}

static void dft_of_real_R(matrix_T out, T *x, const T *roots, matrix_T re, i64 n, T scale, int twice) {
  for (i64 k = 0; k < n; ++k) {
    x[2 * k] = AT(re, 0, k);
    x[2 * k + 1] = 0;
  }
  x = fourier_T(x, roots, n);
  for (i64 k = 0; k <= n / 2; ++k) {
    const T weight = twice && is_paired(k, n) ? 2 * scale : scale;
    AT(out, 0, k) = weight * x[2 * k];
    AT(out, 0, n / 2 + 1 + k) = is_paired(k, n) ? weight * x[2 * k + 1] : 0;
  }
}

static void dft_to_real_R(matrix_T out, T *x, const T *roots, matrix_T re, matrix_T im, i64 n, T scale, int twice) {
  for (i64 k = 0; k < n; ++k) {
    const T weight = twice && is_paired(k, n) ? 2 : 1;
    x[2 * k] = k <= n / 2 ? weight * AT(re, 0, k) : 0;
    x[2 * k + 1] = is_paired(k, n) ? -weight * AT(im, 0, k) : 0;
  }
  x = fourier_T(x, roots, n);
  for (i64 k = 0; k < n; ++k) AT(out, 0, k) = scale * x[2 * k];
}
