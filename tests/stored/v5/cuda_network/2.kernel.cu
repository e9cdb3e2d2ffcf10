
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

__forceinline__ __device__ void tir_conv_wait_for_all_but_2() {
  asm volatile("cp.async.wait_group 2;" ::: "memory");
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
    conv2d_conv2d_conv2d_10_kernel(half* __restrict__ w_of_0_ptr, half* __restrict__ w_of_1_ptr,
    half* __restrict__ w_of_2_ptr, half* __restrict__ x_of_0_ptr, half* __restrict__ y_of_2_ptr, int size);
extern "C" __global__ void __launch_bounds__(128)
    conv2d_conv2d_conv2d_10_kernel(half* __restrict__ w_of_0_ptr, half* __restrict__ w_of_1_ptr,
    half* __restrict__ w_of_2_ptr, half* __restrict__ x_of_0_ptr, half* __restrict__ y_of_2_ptr, int size) {
  extern __shared__ __align__(64) half tiles_ptr[];
  alignas(64) half zeros_ptr[4];
  alignas(64) float accumulators_ptr[8];
  alignas(64) half b_fragments_ptr[8];
  alignas(64) half a_fragments_ptr[8];
  alignas(64) half results_ptr[4];
  alignas(64) half results_ptr_1[4];
  alignas(64) float depthwise_ptr[4];
  alignas(64) float taps_ptr[18];
  alignas(64) half raw_ptr[8];
  alignas(64) float window_ptr[8];
  alignas(64) half raw_taps_ptr[2];
  alignas(64) half results_ptr_2[2];
  alignas(64) half results_ptr_3[2];
  alignas(64) float accumulators_ptr_1[4];
  alignas(64) half b_fragments_ptr_1[4];
  alignas(64) half a_fragments_ptr_1[8];
  alignas(64) half results_ptr_4[2];
  tir_conv_prefetch((&(w_of_0_ptr[0])), 50, 128);
  tir_conv_prefetch((&(w_of_1_ptr[0])), 3, 128);
  tir_conv_prefetch((&(w_of_2_ptr[0])), 2, 128);
  if (((((int)threadIdx.y) * 4) + (((int)threadIdx.x) >> 3)) < 13) {
    #pragma unroll
    for (int i = 0; i < 4; ++i) {
      tir_conv_start_copy_16((&(tiles_ptr[((((i * 864) +
          ((((((int)threadIdx.y) * 16) + (((int)threadIdx.x) >> 1)) / 13) * 216)) +
          ((((((int)threadIdx.y) * 32) + ((int)threadIdx.x)) % 26) * 8)) + 13824)])),
          (&(w_of_0_ptr[((((((i & 1) * 1600) + ((((((int)threadIdx.y) * 8) + (((int)threadIdx.x) >> 2)) / 13) * 800)) +
          ((i >> 1) * 400)) + (((((((int)threadIdx.y) * 16) + (((int)threadIdx.x) >> 1)) % 26) / 13) * 200)) +
          ((((((int)threadIdx.y) * 32) + ((int)threadIdx.x)) % 26) * 8))])),
          (((((((int)threadIdx.y) * 32) + ((int)threadIdx.x)) % 26) < 25) && ((i & 1) < 1)));
    }
  }
  if (((((int)threadIdx.y) * 16) + (((int)threadIdx.x) >> 1)) < 9) {
    tir_conv_start_copy_16((&(tiles_ptr[((((((int)threadIdx.y) * 384) + ((((int)threadIdx.x) >> 1) * 24)) +
        ((((int)threadIdx.x) & 1) * 8)) + 18240)])),
        (&(w_of_1_ptr[(((((int)threadIdx.y) * 128) + ((((int)threadIdx.x) >> 1) * 8)) +
        ((((int)threadIdx.x) & 1) * 8))])), ((((int)threadIdx.x) & 1) < 1));
  }
  if (((((int)threadIdx.y) * 2) + (((int)threadIdx.x) >> 4)) < 1) {
    tir_conv_start_copy_16((&(tiles_ptr[((((((int)threadIdx.y) * 384) + ((((int)threadIdx.x) >> 1) * 24)) +
        ((((int)threadIdx.x) & 1) * 8)) + 19992)])),
        (&(w_of_2_ptr[(((((int)threadIdx.y) * 128) + ((((int)threadIdx.x) >> 1) * 8)) +
        ((((int)threadIdx.x) & 1) * 8))])), ((((int)threadIdx.x) & 1) < 1));
  }
  tir_conv_wait_for_1_inputs((&(x_of_0_ptr[0])));
  #pragma unroll
  for (int i_1 = 0; i_1 < 13; ++i_1) {
    tir_conv_start_copy_16((&(tiles_ptr[((((((int)threadIdx.y) * 3456) + ((((int)threadIdx.x) >> 1) * 216)) +
        (i_1 * 16)) + ((((int)threadIdx.x) & 1) * 8))])),
        (&(x_of_0_ptr[((((((((((((((((((int)blockIdx.x) & 1) * 18) + (((int)threadIdx.y) * 12)) +
        ((((int)threadIdx.x) >> 4) * 6)) + ((((int)threadIdx.x) & 15) >> 1)) - 7) + 36) / 36) - 1) * 288) +
        ((((int)blockIdx.x) >> 1) * 288)) + ((((i_1 * 2) + (((int)threadIdx.x) & 1)) / 5) * 48)) +
        (((((((((int)blockIdx.x) & 1) * 3) + (((int)threadIdx.y) * 2)) + (((int)threadIdx.x) >> 4)) +
        (((((int)threadIdx.x) & 15) + 58) / 12)) % 6) * 48)) + (((((((int)threadIdx.x) & 15) >> 1) + 5) % 6) * 8)) +
        ((((i_1 * 2) + (((int)threadIdx.x) & 1)) % 5) * 8)) - 112)])),
        ((((((((((((int)threadIdx.y) * 2) + (((int)threadIdx.x) >> 4)) < 5) &&
        (/*as written*/(((uint)/*as written*/((((((((int)blockIdx.x) & 1) * 3) + (((int)threadIdx.y) * 2)) +
        (((int)threadIdx.x) >> 4)) - 1)))) < /*as written*/((uint)6))) &&
        (/*as written*/(((uint)/*as written*/((((((int)threadIdx.x) & 15) >> 1) - 1)))) < /*as written*/((uint)6))) &&
        (((i_1 * 2) + (((int)threadIdx.x) & 1)) < 25)) &&
        (2 <= ((((i_1 * 2) + (((int)threadIdx.x) & 1)) / 5) +
        ((((((((int)blockIdx.x) & 1) * 3) + (((int)threadIdx.y) * 2)) + (((int)threadIdx.x) >> 4)) +
        (((((int)threadIdx.x) & 15) + 58) / 12)) % 6)))) &&
        (((((i_1 * 2) + (((int)threadIdx.x) & 1)) / 5) +
        ((((((((int)blockIdx.x) & 1) * 3) + (((int)threadIdx.y) * 2)) + (((int)threadIdx.x) >> 4)) +
        (((((int)threadIdx.x) & 15) + 58) / 12)) % 6)) < 8)) &&
        (2 <= (((((((int)threadIdx.x) & 15) >> 1) + 5) % 6) + (((i_1 * 2) + (((int)threadIdx.x) & 1)) % 5)))) &&
        ((((((((int)threadIdx.x) & 15) >> 1) + 5) % 6) + (((i_1 * 2) + (((int)threadIdx.x) & 1)) % 5)) < 8)));
  }
  tir_conv_commit_copies();
  tir_conv_commit_copies();
  tir_conv_commit_copies();
  #pragma unroll
  for (int i_2 = 0; i_2 < 4; ++i_2) {
    zeros_ptr[i_2] = __float2half_rn(0x0p+0f/*0.000000e+00*/);
  }
  if (((((int)threadIdx.y) * 8) + (((int)threadIdx.x) >> 2)) < 23) {
    #pragma unroll
    for (int i_3 = 0; i_3 < 2; ++i_3) {
      *(half4*)(tiles_ptr + (((((i_3 * 552) + (((int)threadIdx.y) * 192)) + ((((int)threadIdx.x) >> 2) * 24)) +
          ((((int)threadIdx.x) & 3) * 4)) + 18888)) = *(half4*)(zeros_ptr + 0);
    }
  }
  #pragma unroll
  for (int i_4 = 0; i_4 < 2; ++i_4) {
    #pragma unroll
    for (int i_5 = 0; i_5 < 4; ++i_5) {
      accumulators_ptr[((i_4 * 4) + i_5)] = 0x0p+0f/*0.000000e+00*/;
    }
  }
  tir_conv_wait_for_all_but_2();
  __syncthreads();
  tir_conv_commit_copies();
  #pragma unroll
  for (int i_6 = 0; i_6 < 13; ++i_6) {
    tir_conv_ldmatrix_x4((&(b_fragments_ptr[0])),
        (&(tiles_ptr[((((((((int)threadIdx.x) >> 4) * 1728) + ((((int)threadIdx.x) & 7) * 216)) + (i_6 * 16)) +
        (((((int)threadIdx.x) & 15) >> 3) * 8)) + 13824)])));
    tir_conv_ldmatrix_x4((&(a_fragments_ptr[0])),
        (&(tiles_ptr[((((((int)threadIdx.y) * 3456) + ((((int)threadIdx.x) & 15) * 216)) + (i_6 * 16)) +
        ((((int)threadIdx.x) >> 4) * 8))])));
    #pragma unroll
    for (int i_7 = 0; i_7 < 2; ++i_7) {
      tir_conv_mma_m16n8k16_f16_f32((&(accumulators_ptr[(i_7 * 4)])), (&(a_fragments_ptr[0])),
          (&(b_fragments_ptr[(i_7 * 4)])));
    }
  }
  #pragma unroll
  for (int i_8 = 0; i_8 < 2; ++i_8) {
    #pragma unroll
    for (int i_9 = 0; i_9 < 4; ++i_9) {
      results_ptr[i_9] = __float2half_rn(0x0p+0f/*0.000000e+00*/);
    }
    if ((((((((int)threadIdx.y) * 2) + i_8) < 5) &&
        (/*as written*/(((uint)/*as written*/((((((((int)blockIdx.x) & 1) * 3) + (((int)threadIdx.y) * 2)) + i_8) -
        1)))) < /*as written*/((uint)6))) && (/*as written*/(((uint)/*as written*/(((((int)threadIdx.x) >> 2) - 1)))) <
        /*as written*/((uint)6))) && ((((int)threadIdx.x) & 3) < 2)) {
      #pragma unroll
      for (int i_10 = 0; i_10 < 4; ++i_10) {
        results_ptr_1[i_10] = /*as written*/(((half)accumulators_ptr[((((i_10 >> 1) * 4) + (i_8 * 2)) + (i_10 & 1))]));
      }
      *(half4*)(results_ptr + 0) = *(half4*)(results_ptr_1 + 0);
    }
    if (((((int)threadIdx.y) * 2) + i_8) < 5) {
      *(half4*)(tiles_ptr + (((((((int)threadIdx.y) * 384) + (i_8 * 192)) + ((((int)threadIdx.x) >> 2) * 24)) +
          ((((int)threadIdx.x) & 3) * 4)) + 17280)) = *(half4*)(results_ptr + 0);
    }
  }
  tir_conv_wait_for_all_but_2();
  __syncthreads();
  tir_conv_commit_copies();
  if (((((int)threadIdx.y) * 4) + (((int)threadIdx.x) >> 3)) < 9) {
    #pragma unroll
    for (int i_11 = 0; i_11 < 4; ++i_11) {
      depthwise_ptr[i_11] = 0x0p+0f/*0.000000e+00*/;
    }
    #pragma unroll
    for (int i_12 = 0; i_12 < 3; ++i_12) {
      #pragma unroll
      for (int i_13 = 0; i_13 < 4; ++i_13) {
        *(half2*)(raw_ptr + (i_13 * 2)) = *(half2*)(tiles_ptr +
            (((((((((((int)threadIdx.y) * 4) + (((int)threadIdx.x) >> 3)) / 3) * 192) + (i_12 * 192)) +
            ((((((int)threadIdx.y) * 4) + (((int)threadIdx.x) >> 3)) % 3) * 48)) + (i_13 * 24)) +
            ((((int)threadIdx.x) & 7) * 2)) + 17280));
      }
      #pragma unroll
      for (int i_14 = 0; i_14 < 8; ++i_14) {
        window_ptr[i_14] = ((float)raw_ptr[i_14]);
      }
      #pragma unroll
      for (int i_15 = 0; i_15 < 3; ++i_15) {
        *(half2*)(raw_taps_ptr + 0) = *(half2*)(tiles_ptr +
            ((((i_12 * 72) + (i_15 * 24)) + ((((int)threadIdx.x) & 7) * 2)) + 18240));
        #pragma unroll
        for (int i_16 = 0; i_16 < 2; ++i_16) {
          taps_ptr[(((i_12 * 6) + (i_15 * 2)) + i_16)] = ((float)raw_taps_ptr[i_16]);
        }
      }
      #pragma unroll
      for (int i_17 = 0; i_17 < 3; ++i_17) {
        #pragma unroll
        for (int i_18 = 0; i_18 < 2; ++i_18) {
          #pragma unroll
          for (int i_19 = 0; i_19 < 2; ++i_19) {
            depthwise_ptr[((i_19 * 2) + i_18)] =
                (depthwise_ptr[((i_19 * 2) + i_18)] +
                (window_ptr[(((i_18 * 2) + (i_17 * 2)) + i_19)] * taps_ptr[(((i_12 * 6) + (i_17 * 2)) + i_19)]));
          }
        }
      }
    }
    #pragma unroll
    for (int i_20 = 0; i_20 < 2; ++i_20) {
      #pragma unroll
      for (int i_21 = 0; i_21 < 2; ++i_21) {
        results_ptr_2[i_21] = __float2half_rn(0x0p+0f/*0.000000e+00*/);
      }
      if ((((int)threadIdx.x) & 7) < 4) {
        #pragma unroll
        for (int i_22 = 0; i_22 < 2; ++i_22) {
          results_ptr_3[i_22] = /*as written*/(((half)depthwise_ptr[((i_22 * 2) + i_20)]));
        }
        *(half2*)(results_ptr_2 + 0) = *(half2*)(results_ptr_3 + 0);
      }
      *(half2*)(tiles_ptr + (((((((int)threadIdx.y) * 192) + ((((int)threadIdx.x) >> 3) * 48)) + (i_20 * 24)) +
          ((((int)threadIdx.x) & 7) * 2)) + 18456)) = *(half2*)(results_ptr_2 + 0);
    }
  }
  #pragma unroll
  for (int i_23 = 0; i_23 < 4; ++i_23) {
    accumulators_ptr_1[i_23] = 0x0p+0f/*0.000000e+00*/;
  }
  tir_conv_wait_for_all_but_2();
  __syncthreads();
  tir_conv_commit_copies();
  tir_conv_ldmatrix_x2((&(b_fragments_ptr_1[0])),
      (&(tiles_ptr[((((((int)threadIdx.x) & 7) * 24) + (((((int)threadIdx.x) & 15) >> 3) * 8)) + 19992)])));
  tir_conv_ldmatrix_x4((&(a_fragments_ptr_1[0])),
      (&(tiles_ptr[((((((int)threadIdx.y) * 384) + ((((int)threadIdx.x) & 15) * 24)) + ((((int)threadIdx.x) >> 4) * 8))
      + 18456)])));
  tir_conv_mma_m16n8k16_f16_f32((&(accumulators_ptr_1[0])), (&(a_fragments_ptr_1[0])), (&(b_fragments_ptr_1[0])));
  #pragma unroll
  for (int i_24 = 0; i_24 < 2; ++i_24) {
    if ((((((int)threadIdx.y) * 8) + (i_24 * 4)) + (((int)threadIdx.x) >> 3)) < 9) {
      #pragma unroll
      for (int i_25 = 0; i_25 < 2; ++i_25) {
        results_ptr_4[i_25] = ((half)accumulators_ptr_1[((i_24 * 2) + i_25)]);
      }
      tir_conv_copy_4((&(y_of_2_ptr[(((((((((((((((int)blockIdx.x) & 1) * 18) + (((int)threadIdx.y) * 16)) + (i_24 * 8))
          + (((int)threadIdx.x) >> 2)) / 36) * 576) + (((int)blockIdx.x) * 288)) + (((int)threadIdx.y) * 256)) +
          (i_24 * 128)) + ((((int)threadIdx.x) >> 2) * 16)) + ((((int)threadIdx.x) & 3) * 2)) + 8)])),
          (&(results_ptr_4[0])), (bool)1);
    }
  }
}

