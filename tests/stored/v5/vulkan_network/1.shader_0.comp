#version 460
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

spirv_execution_mode(capabilities = [4467], 4462, 16);  // RoundingModeRTE
spirv_execution_mode(capabilities = [4467], 4462, 32);  // RoundingModeRTE
layout(local_size_x = 8, local_size_y = 4, local_size_z = 1) in;

layout(binding = 0) restrict readonly buffer w_of_0_by8_block { uvec4 w_of_0_by8[]; };
layout(binding = 1) restrict readonly buffer w_of_1_by8_block { uvec4 w_of_1_by8[]; };
layout(binding = 2) restrict readonly buffer x_of_0_by8_block { uvec4 x_of_0_by8[]; };
layout(binding = 3) restrict buffer y_of_1_by8_block { uvec4 y_of_1_by8[]; };
layout(push_constant) uniform Sizes { int first_block; int size; };
shared vec4 spilled_shared[128];
shared uvec4 tiles_shared[552];

// It returns x, but the driver cannot tell, and so must round x.
float16_t rounded_half(float16_t x) {
  return unpackFloat2x16(packFloat2x16(f16vec2(x)) ^ uint(first_block >> 31)).x;
}

float max_or_nan(float a, float b) { return isnan(a) ? a : isnan(b) ? b : max(a, b); }

void main() {  // conv2d_conv2d_7_kernel
  const int block_x = first_block + int(gl_WorkGroupID.x);
  const int thread_y = int(gl_SubgroupID);
  const int thread_x = int(gl_SubgroupInvocationID);
  const int value = thread_y * 8;
  const int value2 = value + thread_x;
  const int value3 = value2 / 9;
  if (value2 < 27) {
    [[unroll]] for (int i = 0; i < 6; ++i) {
      if (i * 3 + value3 < 16) {
        const int value4 = i * 27 + value + thread_x;
        tiles_shared[value4 + 288] = w_of_0_by8[value4];
      }
    }
  }
  const int value4 = block_x * 32;
  const int value5 = size * 36;
  if (value2 < 27) {
    [[unroll]] for (int i = 0; i < 11; ++i) {
      const int value6 = i * 3;
      const int value7 = value6 + value3;
      if (value7 < 32) {
        const int value8 = value2 % 3;
        const int value9 = value4 + value6 + value3;
        const int value10 = value2 % 9 / 3;
        const int value11 = value9 % 6 + value8;
        const int value12 = (block_x * 16 + value7 / 2) % 18 / 3 + value10;
        tiles_shared[i * 27 + value + thread_x] = value9 < value5 && 1 <= value12 && value12 < 7 && 1 <= value11 &&
            value11 < 7 ? x_of_0_by8[value4 + value10 * 6 + value6 + value3 + value8 - 7] : uvec4(0);
      }
    }
  }
  coopmat<float, gl_ScopeSubgroup, 8, 8, gl_MatrixUseAccumulator> accumulators[2];
  [[unroll]] for (int i = 0; i < 2; ++i) {
    accumulators[i] = coopmat<float, gl_ScopeSubgroup, 8, 8, gl_MatrixUseAccumulator>(0.0);
  }
  barrier();
  if (thread_y < 2) {
    tiles_shared[thread_y * 12 + thread_x / 2 * 3 + thread_x % 2 + 528] = w_of_1_by8[value2];
  }
  coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseA> a_fragments[1];
  coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseB> b_fragments[2];
  for (int i = 0; i < 9; ++i) {
    [[unroll]] for (int i2 = 0; i2 < 2; ++i2) {
      coopMatLoad(b_fragments[i2], tiles_shared, i2 * 72 + i + 288, 9, gl_CooperativeMatrixLayoutColumnMajor);
    }
    coopMatLoad(a_fragments[0], tiles_shared, thread_y * 72 + i, 9, gl_CooperativeMatrixLayoutRowMajor);
    [[unroll]] for (int i2 = 0; i2 < 2; ++i2) {
      accumulators[i2] = coopMatMulAdd(a_fragments[0], b_fragments[i2], accumulators[i2]);
    }
  }
  barrier();
  const int value6 = thread_y * 32;
  [[unroll]] for (int i = 0; i < 2; ++i) {
    coopMatStore(accumulators[i], spilled_shared, value6 + i * 2, 4, gl_CooperativeMatrixLayoutRowMajor);
  }
  barrier();
  const int value7 = thread_y * 24;
  const int value8 = value6 + thread_x * 4;
  const int value9 = value4 + value + thread_x;
  [[unroll]] for (int i = 0; i < 2; ++i) {
    float own_accumulators_local[8];
    [[unroll]] for (int i2 = 0; i2 < 2; ++i2) {
      const vec4 whole = spilled_shared[value8 + i * 2 + i2];
      own_accumulators_local[i2 * 4] = whole.x;
      own_accumulators_local[i2 * 4 + 1] = whole.y;
      own_accumulators_local[i2 * 4 + 2] = whole.z;
      own_accumulators_local[i2 * 4 + 3] = whole.w;
    }
    float16_t results_local[8];
    [[unroll]] for (int i2 = 0; i2 < 8; ++i2) {
      results_local[i2] = 0.0hf;
    }
    if (value9 < value5) {
      float16_t results_local2[8];
      [[unroll]] for (int i2 = 0; i2 < 8; ++i2) {
        results_local2[i2] = rounded_half(float16_t(max_or_nan(own_accumulators_local[i2], 0.0)));
      }
      const uvec4 whole = uvec4(packFloat2x16(f16vec2(results_local2[0], results_local2[1])),
          packFloat2x16(f16vec2(results_local2[2], results_local2[3])),
          packFloat2x16(f16vec2(results_local2[4], results_local2[5])),
          packFloat2x16(f16vec2(results_local2[6], results_local2[7])));
      results_local[0] = unpackFloat2x16(whole.x).x;
      results_local[1] = unpackFloat2x16(whole.x).y;
      results_local[2] = unpackFloat2x16(whole.y).x;
      results_local[3] = unpackFloat2x16(whole.y).y;
      results_local[4] = unpackFloat2x16(whole.z).x;
      results_local[5] = unpackFloat2x16(whole.z).y;
      results_local[6] = unpackFloat2x16(whole.w).x;
      results_local[7] = unpackFloat2x16(whole.w).y;
    }
    tiles_shared[value7 + thread_x * 3 + i + 432] =
        uvec4(packFloat2x16(f16vec2(results_local[0], results_local[1])),
        packFloat2x16(f16vec2(results_local[2], results_local[3])),
        packFloat2x16(f16vec2(results_local[4], results_local[5])),
        packFloat2x16(f16vec2(results_local[6], results_local[7])));
  }
  coopmat<float, gl_ScopeSubgroup, 8, 8, gl_MatrixUseAccumulator> accumulators2[1];
  accumulators2[0] = coopmat<float, gl_ScopeSubgroup, 8, 8, gl_MatrixUseAccumulator>(0.0);
  barrier();
  coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseA> a_fragments2[1];
  coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseB> b_fragments2[1];
  for (int i = 0; i < 2; ++i) {
    coopMatLoad(b_fragments2[0], tiles_shared, i + 528, 3, gl_CooperativeMatrixLayoutColumnMajor);
    coopMatLoad(a_fragments2[0], tiles_shared, value7 + i + 432, 3, gl_CooperativeMatrixLayoutRowMajor);
    accumulators2[0] = coopMatMulAdd(a_fragments2[0], b_fragments2[0], accumulators2[0]);
  }
  barrier();
  coopMatStore(accumulators2[0], spilled_shared, value6, 4, gl_CooperativeMatrixLayoutRowMajor);
  barrier();
  float own_accumulators_local[8];
  [[unroll]] for (int i = 0; i < 2; ++i) {
    const vec4 whole = spilled_shared[value8 + i];
    own_accumulators_local[i * 4] = whole.x;
    own_accumulators_local[i * 4 + 1] = whole.y;
    own_accumulators_local[i * 4 + 2] = whole.z;
    own_accumulators_local[i * 4 + 3] = whole.w;
  }
  if (value9 < value5) {
    float16_t results_local[8];
    [[unroll]] for (int i = 0; i < 8; ++i) {
      results_local[i] = float16_t(own_accumulators_local[i]);
    }
    y_of_1_by8[block_x * 64 + thread_y * 16 + thread_x * 2] =
        uvec4(packFloat2x16(f16vec2(results_local[0], results_local[1])),
        packFloat2x16(f16vec2(results_local[2], results_local[3])),
        packFloat2x16(f16vec2(results_local[4], results_local[5])),
        packFloat2x16(f16vec2(results_local[6], results_local[7])));
  }
}
