// Functions of scalars, in what C99 and CUDA have in common. `library.py` tells how to read this file.

// Integers wrap, as in NumPy. In C only unsigned ones may.
INLINE T add_I(T a, T b) { return (T)((U)a + (U)b); }

INLINE T sub_I(T a, T b) { return (T)((U)a - (U)b); }

INLINE T mul_I(T a, T b) { return (T)((U)a * (U)b); }

INLINE T neg_I(T x) { return (T)(0 - (U)x); }

INLINE T add_B(T a, T b) { return a | b; }

INLINE T mul_B(T a, T b) { return a & b; }

INLINE T add_R(T a, T b) { return a + b; }

INLINE T abs_I(T x) { return x < 0 ? neg_T(x) : x; }

INLINE T abs_R(T x) { return MATH(fabs)(x); }

INLINE T sign_T(T x) { return x > 0 ? 1 : x < 0 ? -1 : abs_T(x); }

INLINE T maximum_R(T a, T b) { return a > b || a != a ? a : b; }

INLINE T minimum_R(T a, T b) { return a < b || a != a ? a : b; }

INLINE T maximum_T(T a, T b) { return a > b ? a : b; }

INLINE T minimum_T(T a, T b) { return a < b ? a : b; }

// Out of range, a plain cast would be undefined.
INLINE T whole_I(f64 x) {
  const f64 limit = (f64)((U)1 << (8 * sizeof(T) - 1));
  return (T)(x > -limit && x < limit ? x : -limit);
}

INLINE T sech2_R(T x) {
  const T root = MATH(exp)(-abs_T(x)), half = 2 * root / (1 + root * root);
  return half * half;
}

INLINE T sigmoid_R(T x) {
  const T decay = MATH(exp)(-abs_T(x));
  return (x < 0 ? decay : 1) / (1 + decay);
}

INLINE T softplus_R(T x) { return maximum_T(x, 0) + MATH(log1p)(MATH(exp)(-abs_T(x))); }

// The division that rounds toward zero. An integer divisor of zero has failed a check.
INLINE T rest_I(T a, T b) { return b == 0 || b == -1 ? 0 : a % b; }

INLINE T rest_R(T a, T b) { return MATH(fmod)(a, b); }

INLINE T quotient_I(T a, T b) { return b == 0 || b == -1 ? neg_T(a) : a / b; }

INLINE T quotient_R(T a, T b) { return b == 0 ? a / b : MATH(rint)((a - rest_T(a, b)) / b); }

INLINE int opposed_T(T a, T b) { return (a < 0 && b > 0) || (a > 0 && b < 0); }

// As in Python, it rounds down.
INLINE T floor_divide_T(T a, T b) { return quotient_T(a, b) - opposed_T(rest_T(a, b), b); }

INLINE T remainder_T(T a, T b) { return opposed_T(rest_T(a, b), b) ? rest_T(a, b) + b : rest_T(a, b); }

INLINE u64 mix_bits(u64 bits, int shift) { return bits ^ (bits >> shift); }

// After a failed check, the kernel goes on with a value that is safe.
INLINE T check_nonzero_I(T x, int *status, int code) {
  if (x == 0) report_failure(status, code);
  return x;
}

INLINE T check_index_I(T index, T length, int *status, int code) {
  if (index >= -length && index < length) return index < 0 ? index + length : index;
  report_failure(status, code);
  return 0;
}
