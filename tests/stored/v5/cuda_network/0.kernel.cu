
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

__forceinline__ __device__ void tir_conv_read_four_float32(void* to, const float& first) {
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
      : "=f"(((float*)to)[0]), "=f"(((float*)to)[1]), "=f"(((float*)to)[2]), "=f"(((float*)to)[3])
      : "r"((unsigned)__cvta_generic_to_shared(&first)) : "memory");
}

__forceinline__ __device__ void tir_conv_mma_m16n8k8_f16_f32(void* c, const void* a, const void* b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(((float*)c)[0]), "+f"(((float*)c)[1]), "+f"(((float*)c)[2]), "+f"(((float*)c)[3])
      : "r"(((unsigned*)a)[0]), "r"(((unsigned*)a)[1]),
        "r"(((unsigned*)b)[0]));
}

__forceinline__ __device__ void tir_conv_ldmatrix_x4_trans(void* fragments, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(((unsigned*)fragments)[0]), "=r"(((unsigned*)fragments)[1]), "=r"(((unsigned*)fragments)[2]),
          "=r"(((unsigned*)fragments)[3])
      : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory");
}

__forceinline__ __device__ void tir_conv_wait_for_all_but_0() {
  asm volatile("cp.async.wait_group 0;" ::: "memory");
}

__forceinline__ __device__ void tir_conv_commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

__forceinline__ __device__ void tir_conv_start_copy_16(void* to, const void* from, bool inside) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
      :: "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from), "r"(inside ? 16 : 0)
      : "memory");
}

__forceinline__ __device__ void tir_conv_copy_16(void* to, const void* from, bool inside) {
  uint4 word = {};
  if (inside) word = *(const uint4*)from;
  *(uint4*)to = word;
}

__forceinline__ __device__ void tir_conv_wait_for_1_inputs(const void* t0) {
  asm volatile("griddepcontrol.wait;" :: "l"(t0) : "memory");
  asm volatile("griddepcontrol.launch_dependents;");
}

__forceinline__ __device__ void tir_conv_ldmatrix_x1_trans(void* fragments, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];"
      : "=r"(((unsigned*)fragments)[0])
      : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory");
}

__forceinline__ __device__ void tir_conv_prefetch(const void* tensor, unsigned pieces, unsigned threads) {
  unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  unsigned blocks = min(gridDim.x, pieces);
  #pragma unroll 1
  for (unsigned i = min(blockIdx.x, pieces) * threads + thread; i < pieces; i += blocks * threads)
    asm volatile("prefetch.global.L2 [%0];" :: "l"((const char*)tensor + i * 64));
}
extern "C" __global__ void __launch_bounds__(32)
    conv2d_0_kernel(half* __restrict__ w_ptr, float* __restrict__ x_0_ptr, half* __restrict__ y_ptr, int size);
extern "C" __global__ void __launch_bounds__(32)
    conv2d_0_kernel(half* __restrict__ w_ptr, float* __restrict__ x_0_ptr, half* __restrict__ y_ptr, int size) {
  alignas(64) float accumulators_ptr[8];
  alignas(64) half4 in_flight_ptr[2];
  extern __shared__ __align__(64) half stages_ptr[];
  alignas(64) float x_0_lanes_ptr[4];
  alignas(64) half results_ptr[4];
  alignas(64) half a_fragments_ptr[8];
  alignas(64) half b_fragments_ptr[2];
  alignas(64) float conv_local_pad_shared_dyn_lanes_ptr[8];
  alignas(64) half results_ptr_1[8];
  tir_conv_prefetch((&(w_ptr[0])), 2, 32);
  tir_conv_wait_for_1_inputs((&(x_0_ptr[0])));
  #pragma unroll
  for (int i = 0; i < 2; ++i) {
    #pragma unroll
    for (int i_1 = 0; i_1 < 4; ++i_1) {
      accumulators_ptr[((i * 4) + i_1)] = 0x0p+0f/*0.000000e+00*/;
    }
  }
  #pragma unroll 1
  for (int k_tile = 0; k_tile < 1; ++k_tile) {
    #pragma unroll
    for (int turn = 0; turn < 2; ++turn) {
      tir_conv_copy_16((&(x_0_lanes_ptr[0])),
          (&(x_0_ptr[(((((((((int)blockIdx.x) * 8) + (((int)threadIdx.x) & 7)) / 9) * 288) + (turn * 144)) +
          ((((int)threadIdx.x) >> 3) * 36)) + (((((int)blockIdx.x) * 32) + ((((int)threadIdx.x) & 7) * 4)) % 36))])),
          ((((((int)blockIdx.x) * 8) + (((int)threadIdx.x) & 7)) - (size * 9)) < 0));
      #pragma unroll
      for (int i_2 = 0; i_2 < 4; ++i_2) {
        half condval;
        if ((((((int)blockIdx.x) * 8) + (((int)threadIdx.x) & 7)) - (size * 9)) < 0) {
          condval = /*as written*/(((half)x_0_lanes_ptr[i_2]));
        } else {
          condval = __float2half_rn(0x0p+0f/*0.000000e+00*/);
        }
        results_ptr[i_2] = condval;
      }
      in_flight_ptr[turn] = *(half4*)(results_ptr + 0);
    }
    if (((int)threadIdx.x) < 8) {
      tir_conv_start_copy_16((&(stages_ptr[((((int)threadIdx.x) * 8) + 256)])), (&(w_ptr[(((int)threadIdx.x) * 8)])),
          (bool)1);
    }
    tir_conv_commit_copies();
    #pragma unroll
    for (int turn_1 = 0; turn_1 < 2; ++turn_1) {
      *(half4*)(stages_ptr + ((((turn_1 * 128) + ((((int)threadIdx.x) >> 3) * 32)) +
          ((((((int)threadIdx.x) & 7) >> 1) ^ ((turn_1 * 2) + (((int)threadIdx.x) >> 4))) * 8)) +
          ((((int)threadIdx.x) & 1) * 4))) = in_flight_ptr[turn_1];
    }
    tir_conv_wait_for_all_but_0();
    __syncthreads();
    tir_conv_ldmatrix_x4_trans((&(a_fragments_ptr[0])),
        (&(stages_ptr[(((((int)threadIdx.x) & 7) * 32) +
        (((((int)threadIdx.x) >> 3) ^ ((((int)threadIdx.x) & 7) >> 1)) * 8))])));
    tir_conv_ldmatrix_x1_trans((&(b_fragments_ptr[0])), (&(stages_ptr[(((((int)threadIdx.x) & 7) * 8) + 256)])));
    #pragma unroll
    for (int i_3 = 0; i_3 < 2; ++i_3) {
      tir_conv_mma_m16n8k8_f16_f32((&(accumulators_ptr[(i_3 * 4)])), (&(a_fragments_ptr[(i_3 * 4)])),
          (&(b_fragments_ptr[0])));
    }
    __syncthreads();
  }
  #pragma unroll
  for (int i_4 = 0; i_4 < 2; ++i_4) {
    __syncthreads();
    #pragma unroll
    for (int i_5 = 0; i_5 < 2; ++i_5) {
      *(float2*)(((float*)stages_ptr) + (((i_5 * 64) +
          (((((((int)threadIdx.x) >> 4) + (((int)threadIdx.x) >> 2)) & 1) * (1 - (((((int)threadIdx.x) & 3) >> 1) * 2)))
          * 4)) + (((int)threadIdx.x) * 2))) = *(float2*)(accumulators_ptr + ((i_4 * 4) + (i_5 * 2)));
    }
    __syncthreads();
    if (((((((int)blockIdx.x) * 32) + (i_4 * 16)) + ((int)threadIdx.x)) < (size * 36)) && (((int)threadIdx.x) < 16)) {
      tir_conv_read_four_float32((&(conv_local_pad_shared_dyn_lanes_ptr[0])),
          ((float*)stages_ptr)[((((int)threadIdx.x) * 8) +
          ((((((int)threadIdx.x) >> 2) + ((int)threadIdx.x)) & 1) * 4))]);
      tir_conv_read_four_float32((&(conv_local_pad_shared_dyn_lanes_ptr[4])),
          ((float*)stages_ptr)[(((((int)threadIdx.x) * 8) + 4) -
          ((((((int)threadIdx.x) >> 2) + ((int)threadIdx.x)) & 1) * 4))]);
      #pragma unroll
      for (int i_6 = 0; i_6 < 8; ++i_6) {
        results_ptr_1[i_6] = ((half)conv_local_pad_shared_dyn_lanes_ptr[i_6]);
      }
      tir_conv_copy_16((&(y_ptr[(((((int)blockIdx.x) * 256) + (i_4 * 128)) + (((int)threadIdx.x) * 8))])),
          (&(results_ptr_1[0])), (bool)1);
    }
  }
}

