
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

__forceinline__ __device__ void tir_conv_copy_4(void* to, const void* from, bool inside) {
  unsigned word = {};
  if (inside) word = *(const unsigned*)from;
  *(unsigned*)to = word;
}

template <typename T> __forceinline__ __device__ T tir_conv_max(T a, T b) { return a > b || a != a ? a : b; }
#if __CUDA_ARCH__ >= 800
__forceinline__ __device__ float tir_conv_max(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

__forceinline__ __device__ void tir_conv_ldmatrix_x2(void* fragments, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
      : "=r"(((unsigned*)fragments)[0]), "=r"(((unsigned*)fragments)[1])
      : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory");
}

__forceinline__ __device__ void tir_conv_mma_m16n8k16_f16_f32(void* c, const void* a, const void* b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(((float*)c)[0]), "+f"(((float*)c)[1]), "+f"(((float*)c)[2]), "+f"(((float*)c)[3])
      : "r"(((unsigned*)a)[0]), "r"(((unsigned*)a)[1]), "r"(((unsigned*)a)[2]), "r"(((unsigned*)a)[3]),
        "r"(((unsigned*)b)[0]), "r"(((unsigned*)b)[1]));
}

__forceinline__ __device__ void tir_conv_wait_for_all_but_1() {
  asm volatile("cp.async.wait_group 1;" ::: "memory");
}

__forceinline__ __device__ void tir_conv_ldmatrix_x4(void* fragments, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(((unsigned*)fragments)[0]), "=r"(((unsigned*)fragments)[1]), "=r"(((unsigned*)fragments)[2]),
          "=r"(((unsigned*)fragments)[3])
      : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory");
}

__forceinline__ __device__ void tir_conv_commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

__forceinline__ __device__ void tir_conv_wait_for_1_inputs(const void* t0) {
  asm volatile("griddepcontrol.wait;" :: "l"(t0) : "memory");
  asm volatile("griddepcontrol.launch_dependents;");
}

__forceinline__ __device__ void tir_conv_start_copy_16(void* to, const void* from, bool inside) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
      :: "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from), "r"(inside ? 16 : 0)
      : "memory");
}

__forceinline__ __device__ void tir_conv_prefetch(const void* tensor, unsigned pieces, unsigned threads) {
  unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  unsigned blocks = min(gridDim.x, pieces);
  #pragma unroll 1
  for (unsigned i = min(blockIdx.x, pieces) * threads + thread; i < pieces; i += blocks * threads)
    asm volatile("prefetch.global.L2 [%0];" :: "l"((const char*)tensor + i * 64));
}
extern "C" __global__ void __launch_bounds__(128)
    conv2d_conv2d_7_kernel(half* __restrict__ w_of_0_ptr, half* __restrict__ w_of_1_ptr, half* __restrict__ x_of_0_ptr,
    half* __restrict__ y_of_1_ptr, int size);
extern "C" __global__ void __launch_bounds__(128)
    conv2d_conv2d_7_kernel(half* __restrict__ w_of_0_ptr, half* __restrict__ w_of_1_ptr, half* __restrict__ x_of_0_ptr,
    half* __restrict__ y_of_1_ptr, int size) {
  extern __shared__ __align__(64) half tiles_ptr[];
  alignas(64) half zeros_ptr[4];
  alignas(64) float accumulators_ptr[4];
  alignas(64) half b_fragments_ptr[4];
  alignas(64) half a_fragments_ptr[8];
  alignas(64) half results_ptr[2];
  alignas(64) half results_ptr_1[2];
  alignas(64) float accumulators_ptr_1[4];
  alignas(64) half b_fragments_ptr_1[4];
  alignas(64) half a_fragments_ptr_1[8];
  alignas(64) half results_ptr_2[2];
  tir_conv_prefetch((&(w_of_0_ptr[0])), 36, 128);
  tir_conv_prefetch((&(w_of_1_ptr[0])), 4, 128);
  if (((((int)threadIdx.y) * 2) + (((int)threadIdx.x) >> 4)) < 5) {
    #pragma unroll
    for (int i = 0; i < 2; ++i) {
      tir_conv_start_copy_16((&(tiles_ptr[((((i * 704) +
          ((((((int)threadIdx.y) * 16) + (((int)threadIdx.x) >> 1)) / 5) * 88)) +
          ((((((int)threadIdx.y) * 32) + ((int)threadIdx.x)) % 10) * 8)) + 2816)])),
          (&(w_of_0_ptr[(((i * 576) + ((((((int)threadIdx.y) * 16) + (((int)threadIdx.x) >> 1)) / 5) * 72)) +
          ((((((int)threadIdx.y) * 32) + ((int)threadIdx.x)) % 10) * 8))])),
          ((((((int)threadIdx.y) * 32) + ((int)threadIdx.x)) % 10) < 9));
    }
  }
  if (((((int)threadIdx.y) * 2) + (((int)threadIdx.x) >> 4)) < 1) {
    tir_conv_start_copy_16((&(tiles_ptr[((((((int)threadIdx.y) * 384) + ((((int)threadIdx.x) >> 1) * 24)) +
        ((((int)threadIdx.x) & 1) * 8)) + 5760)])),
        (&(w_of_1_ptr[((((int)threadIdx.y) * 256) + (((int)threadIdx.x) * 8))])), (bool)1);
  }
  tir_conv_wait_for_1_inputs((&(x_of_0_ptr[0])));
  if (((((int)threadIdx.y) * 16) + (((int)threadIdx.x) >> 1)) < 55) {
    #pragma unroll
    for (int i_1 = 0; i_1 < 3; ++i_1) {
      if (((i_1 * 11) + (((((int)threadIdx.y) * 16) + (((int)threadIdx.x) >> 1)) / 5)) < 32) {
        tir_conv_start_copy_16((&(tiles_ptr[(((i_1 * 968) +
            ((((((int)threadIdx.y) * 16) + (((int)threadIdx.x) >> 1)) / 5) * 88)) +
            ((((((int)threadIdx.y) * 32) + ((int)threadIdx.x)) % 10) * 8))])),
            (&(x_of_0_ptr[((((((((int)blockIdx.x) * 256) + (i_1 * 88)) +
            (((((((int)threadIdx.y) * 32) + ((int)threadIdx.x)) % 10) / 3) * 48)) +
            ((((((int)threadIdx.y) * 16) + (((int)threadIdx.x) >> 1)) / 5) * 8)) +
            (((((((int)threadIdx.y) * 32) + ((int)threadIdx.x)) % 10) % 3) * 8)) - 56)])),
            (((((((((((int)blockIdx.x) * 32) + (i_1 * 11)) +
            (((((int)threadIdx.y) * 16) + (((int)threadIdx.x) >> 1)) / 5)) < (size * 36)) &&
            ((((((int)threadIdx.y) * 32) + ((int)threadIdx.x)) % 10) < 9)) &&
            (1 <= (((((((int)threadIdx.y) * 32) + ((int)threadIdx.x)) % 10) / 3) +
            ((((((int)blockIdx.x) * 16) + (((i_1 * 11) + (((((int)threadIdx.y) * 16) + (((int)threadIdx.x) >> 1)) / 5))
            >> 1)) % 18) / 3)))) && ((((((((int)threadIdx.y) * 32) + ((int)threadIdx.x)) % 10) / 3) +
            ((((((int)blockIdx.x) * 16) + (((i_1 * 11) + (((((int)threadIdx.y) * 16) + (((int)threadIdx.x) >> 1)) / 5))
            >> 1)) % 18) / 3)) < 7)) && (1 <= (((((((int)blockIdx.x) * 32) + (i_1 * 11)) +
            (((((int)threadIdx.y) * 16) + (((int)threadIdx.x) >> 1)) / 5)) % 6) +
            ((((((int)threadIdx.y) * 32) + ((int)threadIdx.x)) % 10) % 3)))) &&
            ((((((((int)blockIdx.x) * 32) + (i_1 * 11)) + (((((int)threadIdx.y) * 16) + (((int)threadIdx.x) >> 1)) / 5))
            % 6) + ((((((int)threadIdx.y) * 32) + ((int)threadIdx.x)) % 10) % 3)) < 7)));
      }
    }
  }
  tir_conv_commit_copies();
  tir_conv_commit_copies();
  #pragma unroll
  for (int i_2 = 0; i_2 < 4; ++i_2) {
    zeros_ptr[i_2] = __float2half_rn(0x0p+0f/*0.000000e+00*/);
  }
  *(half4*)(tiles_ptr + ((((((int)threadIdx.y) * 192) + ((((int)threadIdx.x) >> 2) * 24)) +
      ((((int)threadIdx.x) & 3) * 4)) + 4992)) = *(half4*)(zeros_ptr + 0);
  #pragma unroll
  for (int i_3 = 0; i_3 < 4; ++i_3) {
    accumulators_ptr[i_3] = 0x0p+0f/*0.000000e+00*/;
  }
  tir_conv_wait_for_all_but_1();
  __syncthreads();
  tir_conv_commit_copies();
  #pragma unroll
  for (int i_4 = 0; i_4 < 5; ++i_4) {
    tir_conv_ldmatrix_x2((&(b_fragments_ptr[0])),
        (&(tiles_ptr[((((((((int)threadIdx.y) & 1) * 704) + ((((int)threadIdx.x) & 7) * 88)) + (i_4 * 16)) +
        (((((int)threadIdx.x) & 15) >> 3) * 8)) + 2816)])));
    tir_conv_ldmatrix_x4((&(a_fragments_ptr[0])),
        (&(tiles_ptr[(((((((int)threadIdx.y) >> 1) * 1408) + ((((int)threadIdx.x) & 15) * 88)) + (i_4 * 16)) +
        ((((int)threadIdx.x) >> 4) * 8))])));
    tir_conv_mma_m16n8k16_f16_f32((&(accumulators_ptr[0])), (&(a_fragments_ptr[0])), (&(b_fragments_ptr[0])));
  }
  #pragma unroll
  for (int i_5 = 0; i_5 < 2; ++i_5) {
    #pragma unroll
    for (int i_6 = 0; i_6 < 2; ++i_6) {
      results_ptr[i_6] = __float2half_rn(0x0p+0f/*0.000000e+00*/);
    }
    if (((((((int)blockIdx.x) * 32) + ((((int)threadIdx.y) >> 1) * 16)) + (i_5 * 8)) + (((int)threadIdx.x) >> 2)) <
        (size * 36)) {
      #pragma unroll
      for (int i_7 = 0; i_7 < 2; ++i_7) {
        results_ptr_1[i_7] = /*as written*/(((half)tir_conv_max(accumulators_ptr[((i_5 * 2) + i_7)],
            0x0p+0f/*0.000000e+00*/)));
      }
      *(half2*)(results_ptr + 0) = *(half2*)(results_ptr_1 + 0);
    }
    *(half2*)(tiles_ptr + (((((((((int)threadIdx.y) >> 1) * 384) + (i_5 * 192)) + ((((int)threadIdx.x) >> 2) * 24)) +
        ((((int)threadIdx.y) & 1) * 8)) + ((((int)threadIdx.x) & 3) * 2)) + 4224)) = *(half2*)(results_ptr + 0);
  }
  #pragma unroll
  for (int i_8 = 0; i_8 < 4; ++i_8) {
    accumulators_ptr_1[i_8] = 0x0p+0f/*0.000000e+00*/;
  }
  tir_conv_wait_for_all_but_1();
  __syncthreads();
  tir_conv_commit_copies();
  tir_conv_ldmatrix_x2((&(b_fragments_ptr_1[0])),
      (&(tiles_ptr[((((((int)threadIdx.x) & 7) * 24) + (((((int)threadIdx.x) & 15) >> 3) * 8)) + 5760)])));
  tir_conv_ldmatrix_x4((&(a_fragments_ptr_1[0])),
      (&(tiles_ptr[((((((int)threadIdx.y) * 384) + ((((int)threadIdx.x) & 15) * 24)) + ((((int)threadIdx.x) >> 4) * 8))
      + 4224)])));
  tir_conv_mma_m16n8k16_f16_f32((&(accumulators_ptr_1[0])), (&(a_fragments_ptr_1[0])), (&(b_fragments_ptr_1[0])));
  #pragma unroll
  for (int i_9 = 0; i_9 < 2; ++i_9) {
    if ((((int)threadIdx.y) < 2) && (((((((int)blockIdx.x) * 32) + (((int)threadIdx.y) * 16)) + (i_9 * 8)) +
        (((int)threadIdx.x) >> 2)) < (size * 36))) {
      #pragma unroll
      for (int i_10 = 0; i_10 < 2; ++i_10) {
        results_ptr_2[i_10] = ((half)accumulators_ptr_1[((i_9 * 2) + i_10)]);
      }
      tir_conv_copy_4((&(y_of_1_ptr[(((((((int)blockIdx.x) * 512) + (((int)threadIdx.y) * 256)) + (i_9 * 128)) +
          ((((int)threadIdx.x) >> 2) * 16)) + ((((int)threadIdx.x) & 3) * 2))])), (&(results_ptr_2[0])), (bool)1);
    }
  }
}

