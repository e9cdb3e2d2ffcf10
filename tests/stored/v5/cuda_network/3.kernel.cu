
#ifdef __CUDACC_RTC__
  #include <cuda/std/cstdint>
  using cuda::std::uint8_t;
  using cuda::std::uint16_t;
  using cuda::std::uint32_t;
  using cuda::std::uint64_t;
  using cuda::std::int8_t;
  using cuda::std::int16_t;
  using cuda::std::int32_t;
  using cuda::std::int64_t;

  #include <cuda/std/type_traits>
  namespace std {
    using cuda::std::is_same;
    using cuda::std::is_same_v;
    using cuda::std::is_integral;
    using cuda::std::is_signed;
    using cuda::std::is_unsigned;
    using cuda::std::is_floating_point;
    using cuda::std::enable_if;
    using cuda::std::conditional;
  }

  // NVRTC uses asm/volatile instead of __asm__/__volatile__ (gcc extension).
  #ifndef __asm__
  #define __asm__ asm
  #endif
  #ifndef __volatile__
  #define __volatile__ volatile
  #endif
#else
  #include <cstdint>
  #include <type_traits>
  #include <cuda.h>
#endif

#if !defined(__CUDA_ARCH__) || (__CUDA_ARCH__ >= 530)
#include <cuda_fp16.h>
__device__ half max(half a, half b)
{
  return __hgt(__half(a), __half(b)) ? a : b;
}
__device__ half min(half a, half b)
{
  return __hlt(__half(a), __half(b)) ? a : b;
}
#endif // __CUDA_ARCH__ >= 530

// Pack two half values.
static inline __device__ __host__ unsigned
__pack_half2(const half x, const half y) {
  unsigned v0 = *((unsigned short *)&x);
  unsigned v1 = *((unsigned short *)&y);
  return (v1 << 16) | v0;
}

#define CUDA_UNSUPPORTED_HALF_MATH_BINARY(HALF_MATH_NAME, FP32_MATH_NAME) \
static inline __device__ __host__ half HALF_MATH_NAME(half x, half y) {   \
  float tmp_x = __half2float(x);                                          \
  float tmp_y = __half2float(y);                                          \
  float result = FP32_MATH_NAME(tmp_x, tmp_y);                            \
  return __float2half(result);                                            \
}

#define CUDA_UNSUPPORTED_HALF_MATH_UNARY(HALF_MATH_NAME, FP32_MATH_NAME) \
static inline __device__ __host__ half HALF_MATH_NAME(half x) {          \
  float tmp_x = __half2float(x);                                         \
  float result = FP32_MATH_NAME(tmp_x);                                  \
  return __float2half(result);                                           \
}

// Some fp16 math functions are not supported in cuda_fp16.h,
// so we define them here to make sure the generated CUDA code
// is valid.
#if defined(__CUDA_ARCH__)
#if (__CUDA_ARCH__ >= 530)
CUDA_UNSUPPORTED_HALF_MATH_BINARY(hpow, powf)
#if ((__CUDACC_VER_MAJOR__ < 12) || ((__CUDACC_VER_MAJOR__ == 12) && (__CUDACC_VER_MINOR__ < 8)))
CUDA_UNSUPPORTED_HALF_MATH_UNARY(htanh, tanhf)
#endif
CUDA_UNSUPPORTED_HALF_MATH_UNARY(htan, tanf)
CUDA_UNSUPPORTED_HALF_MATH_UNARY(hatan, atanf)
CUDA_UNSUPPORTED_HALF_MATH_UNARY(herf, erf)
#else
CUDA_UNSUPPORTED_HALF_MATH_UNARY(hexp, exp)
#endif
#endif

#undef CUDA_UNSUPPORTED_HALF_MATH_BINARY
#undef CUDA_UNSUPPORTED_HALF_MATH_UNARY

template <typename T, typename TVec2>
struct __align__(8) half4_bfloat164 {
  T x, y, z, w;
  __host__ __device__ half4_bfloat164() : x(T(0)), y(T(0)), z(T(0)), w(T(0)) {}
  __host__ __device__ half4_bfloat164(T x, T y, T z, T w) : x(x), y(y), z(z), w(w) {}

};

using half4 = half4_bfloat164<__half, __half2>;
__host__ __device__ half4 make_half4(__half x, __half y, __half z, __half w) {
    return half4(x, y, z, w);
}

#if (((__CUDACC_VER_MAJOR__ == 11) && (__CUDACC_VER_MINOR__ >= 4)) || \
     (__CUDACC_VER_MAJOR__ > 11))
#define TVM_ENABLE_L2_PREFETCH 1
#else
#define TVM_ENABLE_L2_PREFETCH 0
#endif

#ifdef _WIN32
  using uint = unsigned int;
  using uchar = unsigned char;
  using ushort = unsigned short;
  using int64_t = long long;
  using uint64_t = unsigned long long;
#else
  #define uint unsigned int
  #define uchar unsigned char
  #define ushort unsigned short
#endif

template <typename T> __forceinline__ __device__ T tir_conv_max(T a, T b) { return a > b || a != a ? a : b; }
#if __CUDA_ARCH__ >= 800
__forceinline__ __device__ float tir_conv_max(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

__forceinline__ __device__ void tir_conv_copy_16(void* to, const void* from, bool inside) {
  uint4 word = {};
  if (inside) word = *(const uint4*)from;
  *(uint4*)to = word;
}

__forceinline__ __device__ void tir_conv_wait_for_1_inputs(const void* t0) {
  asm volatile("griddepcontrol.wait;" :: "l"(t0) : "memory");
  asm volatile("griddepcontrol.launch_dependents;");
}
extern "C" __global__ void __launch_bounds__(64)
    softmax_6_kernel(float* __restrict__ lambda_ptr, half* __restrict__ x0_ptr, int size);
extern "C" __global__ void __launch_bounds__(64)
    softmax_6_kernel(float* __restrict__ lambda_ptr, half* __restrict__ x0_ptr, int size) {
  alignas(64) float accumulators_ptr[1];
  alignas(64) float accumulators_ptr_1[1];
  alignas(64) half fetched_ptr[8];
  tir_conv_wait_for_1_inputs((&(x0_ptr[0])));
  accumulators_ptr[0] = -0x1.fffffep+127f/*-3.402823e+38*/;
  accumulators_ptr_1[0] = 0x0p+0f/*0.000000e+00*/;
  if (((((int)blockIdx.x) * 32) + (((int)threadIdx.x) >> 1)) < (size * 36)) {
    tir_conv_copy_16((&(fetched_ptr[0])), (&(x0_ptr[((((int)blockIdx.x) * 512) + (((int)threadIdx.x) * 8))])), (bool)1);
  }
  if (((((int)blockIdx.x) * 32) + (((int)threadIdx.x) >> 1)) < (size * 36)) {
    #pragma unroll
    for (int i = 0; i < 8; ++i) {
      accumulators_ptr[0] = tir_conv_max(accumulators_ptr[0], ((float)fetched_ptr[i]));
    }
  }
  accumulators_ptr[0] = tir_conv_max(accumulators_ptr[0], __shfl_xor_sync((uint)4294967295, accumulators_ptr[0], 1));
  if (((((int)blockIdx.x) * 32) + (((int)threadIdx.x) >> 1)) < (size * 36)) {
    #pragma unroll
    for (int i_1 = 0; i_1 < 8; ++i_1) {
      accumulators_ptr_1[0] = (accumulators_ptr_1[0] + expf((((float)fetched_ptr[i_1]) - accumulators_ptr[0])));
    }
  }
  accumulators_ptr_1[0] = (accumulators_ptr_1[0] + __shfl_xor_sync((uint)4294967295, accumulators_ptr_1[0], 1));
  if (((((int)blockIdx.x) * 32) + (((int)threadIdx.x) >> 1)) < (size * 36)) {
    #pragma unroll
    for (int i_2 = 0; i_2 < 8; ++i_2) {
      lambda_ptr[(((((((((int)blockIdx.x) * 8) + (((int)threadIdx.x) >> 3)) / 9) * 576) +
          ((((int)threadIdx.x) & 1) * 288)) + (i_2 * 36)) +
          (((((int)blockIdx.x) * 32) + (((int)threadIdx.x) >> 1)) % 36))] =
          (expf((((float)fetched_ptr[i_2]) - accumulators_ptr[0])) / accumulators_ptr_1[0]);
    }
  }
}

