// What every kernel may call. It includes no header, so NVRTC needs no toolkit.

typedef long long i64;
typedef unsigned long long u64;

namespace op {

// Integers wrap, as in NumPy. In C++ only unsigned ones may.
template <class T> struct Wrapping { typedef T Type; };
template <> struct Wrapping<int> { typedef unsigned Type; };
template <> struct Wrapping<i64> { typedef u64 Type; };
#define WRAPPING(x) ((typename Wrapping<T>::Type)(x))

template <class T> __device__ T add(T a, T b) { return (T)(WRAPPING(a) + WRAPPING(b)); }
template <class T> __device__ T sub(T a, T b) { return (T)(WRAPPING(a) - WRAPPING(b)); }
template <class T> __device__ T mul(T a, T b) { return (T)(WRAPPING(a) * WRAPPING(b)); }
template <class T> __device__ T neg(T x) { return (T)-WRAPPING(x); }
template <class T> __device__ T abs(T x) { return x < 0 ? neg(x) : x; }
template <> __device__ inline float abs(float x) { return fabsf(x); }
template <> __device__ inline double abs(double x) { return fabs(x); }
template <class T> __device__ T sign(T x) { return x > 0 ? (T)1 : x < 0 ? (T)-1 : abs(x); }
template <class T> __device__ T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> __device__ T minimum(T a, T b) { return a < b || a != a ? a : b; }

template <class T> __device__ T sech2(T x) {
  const T root = exp(-abs(x)), half = 2 * root / (1 + root * root);
  return half * half;
}

template <class T> __device__ T sigmoid(T x) {
  const T decay = exp(-abs(x));
  return (x < 0 ? decay : (T)1) / (1 + decay);
}

template <class T> __device__ T softplus(T x) { return maximum(x, (T)0) + log1p(exp(-abs(x))); }

// Python's // and %, from the division that rounds toward zero. An integer divisor of zero has failed a check.
template <class T> __device__ T rest(T a, T b) { return b == 0 || b == -1 ? 0 : a % b; }
template <> __device__ inline float rest(float a, float b) { return fmodf(a, b); }
template <> __device__ inline double rest(double a, double b) { return fmod(a, b); }
template <class T> __device__ T quotient(T a, T b) { return b == 0 || b == -1 ? neg(a) : a / b; }
template <> __device__ inline float quotient(float a, float b) { return b == 0 ? a / b : rintf((a - rest(a, b)) / b); }
template <> __device__ inline double quotient(double a, double b) { return b == 0 ? a / b : rint((a - rest(a, b)) / b); }
template <class T> __device__ bool opposed(T a, T b) { return (a < 0 && b > 0) || (a > 0 && b < 0); }
template <class T> __device__ T floor_divide(T a, T b) { return quotient(a, b) - (T)opposed(rest(a, b), b); }
template <class T> __device__ T remainder(T a, T b) { return opposed(rest(a, b), b) ? rest(a, b) + b : rest(a, b); }

__device__ inline u64 mix(u64 bits, int shift) { return bits ^ (bits >> shift); }

// The first failure stands: later ones may only follow from it. The kernel goes on with a value that is safe.
template <class T> __device__ T check_nonzero(T x, int* status, int code) {
  if (x == 0) atomicCAS(status, 0, code);
  return x;
}

__device__ inline i64 check_index(i64 index, i64 length, int* status, int code) {
  if (index >= -length && index < length) return index < 0 ? index + length : index;
  atomicCAS(status, 0, code);
  return 0;
}

template <class T> __device__ void atomic_add(T* place, T x) { atomicAdd(place, x); }
template <class T> __device__ void atomic_maximum(T* place, T x) { atomicMax(place, x); }
template <> __device__ inline void atomic_add(i64* place, i64 x) { atomicAdd((u64*)place, (u64)x); }
template <> __device__ inline void atomic_add(bool* place, bool x) { if (x) *place = true; }
template <> __device__ inline void atomic_maximum(bool* place, bool x) { atomic_add(place, x); }

// Combine the values of `lanes` threads that lie `step` apart in the block, in a fixed order. Lane 0 gets the result.
template <class T, T (*combine)(T, T)> __device__ T across(T value, int lane, int lanes, int step) {
  __shared__ T cells[BLOCK];
  if (lanes == 1) return value;
  T* const own = cells + threadIdx.y * blockDim.x + threadIdx.x;
  *own = value;
  __syncthreads();
#pragma unroll 1
  for (int live = lanes; live > 1;) {
    const int half = (live + 1) / 2;
    if (lane + half < live) *own = value = combine(value, own[half * step]);
    __syncthreads();
    live = half;
  }
  return value;
}

}  // namespace op
