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
layout(binding = 2) restrict readonly buffer w_of_2_by8_block { uvec4 w_of_2_by8[]; };
layout(binding = 3) restrict readonly buffer x_of_0_by8_block { uvec4 x_of_0_by8[]; };
layout(binding = 4) restrict buffer y_of_2_by8_block { uvec4 y_of_2_by8[]; };
layout(push_constant) uniform Sizes { int first_block; int size; };
shared vec4 spilled_shared[64];
shared uint tiles_shared[7780];

int floor_div(int a, int b) { return a / b - int(a / b * b != a && (a < int(0)) != (b < int(0))); }

// It returns x, but the driver cannot tell, and so must round x.
float16_t rounded_half(float16_t x) {
  return unpackFloat2x16(packFloat2x16(f16vec2(x)) ^ uint(first_block >> 31)).x;
}

void main() {  // conv2d_conv2d_conv2d_10_kernel
  const int block_x = first_block + int(gl_WorkGroupID.x);
  const int thread_y = int(gl_SubgroupID);
  const int thread_x = int(gl_SubgroupInvocationID);
  const int value = thread_y * 8;
  const int value2 = thread_y * 32;
  const int value3 = thread_x * 4;
  const int value4 = value + thread_x;
  if (value4 < 25) {
    [[unroll]] for (int i = 0; i < 8; ++i) {
      const uvec4 whole = w_of_0_by8[i * 25 + value + thread_x];
      tiles_shared[i * 100 + value2 + value3 + 6400] = whole.x;
      tiles_shared[i * 100 + value2 + value3 + 6400 + 1] = whole.y;
      tiles_shared[i * 100 + value2 + value3 + 6400 + 2] = whole.z;
      tiles_shared[i * 100 + value2 + value3 + 6400 + 3] = whole.w;
    }
  }
  if (value4 < 25) {
    [[unroll]] for (int i = 0; i < 64; ++i) {
      const int value5 = i / 8;
      const int value6 = i % 8;
      const int value7 = value4 / 5;
      const int value8 = (value6 + 5) % 6;
      const int value9 = value4 % 5;
      const int value10 = value8 + value9;
      const int value11 = (value5 + (value6 + 29) / 6) % 6;
      const int value12 = value7 + value11;
      const uvec4 whole = uint(value5 - 1) < 6u && uint(value6 - 1) < 6u && 2 <= value12 && value12 < 8 && 2 <= value10
          && value10 < 8 ? x_of_0_by8[floor_div(value5 * 6 + value6 - 7, 36) * 36 + block_x * 36 + value7 * 6 + value11
          * 6 + value8 + value9 - 14] : uvec4(0);
      tiles_shared[i * 100 + value2 + value3] = whole.x;
      tiles_shared[i * 100 + value2 + value3 + 1] = whole.y;
      tiles_shared[i * 100 + value2 + value3 + 2] = whole.z;
      tiles_shared[i * 100 + value2 + value3 + 3] = whole.w;
    }
  }
  float16_t zeros_local[4];
  [[unroll]] for (int i = 0; i < 4; ++i) {
    zeros_local[i] = 0.0hf;
  }
  const int value5 = thread_y * 2;
  const int value6 = thread_x / 4;
  const int value7 = thread_y * 16;
  const int value8 = thread_x * 2;
  if (value5 + value6 < 7) {
    [[unroll]] for (int i = 0; i < 2; ++i) {
      const uvec2 whole = uvec2(packFloat2x16(f16vec2(zeros_local[0], zeros_local[1])),
          packFloat2x16(f16vec2(zeros_local[2], zeros_local[3])));
      tiles_shared[i * 56 + value7 + value8 + 7636] = whole.x;
      tiles_shared[i * 56 + value7 + value8 + 7636 + 1] = whole.y;
    }
  }
  coopmat<float, gl_ScopeSubgroup, 8, 8, gl_MatrixUseAccumulator> accumulators[2];
  [[unroll]] for (int i = 0; i < 2; ++i) {
    accumulators[i] = coopmat<float, gl_ScopeSubgroup, 8, 8, gl_MatrixUseAccumulator>(0.0);
  }
  barrier();
  const int value9 = value2 + value3;
  if (value4 < 9) {
    const uvec4 whole = w_of_1_by8[value4];
    tiles_shared[value9 + 7456] = whole.x;
    tiles_shared[value9 + 7456 + 1] = whole.y;
    tiles_shared[value9 + 7456 + 2] = whole.z;
    tiles_shared[value9 + 7456 + 3] = whole.w;
  }
  coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseA> a_fragments[1];
  coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseB> b_fragments[1];
  for (int i = 0; i < 25; ++i) {
    const int value10 = i * 4;
    coopMatLoad(b_fragments[0], tiles_shared, value10 + 6400, 100, gl_CooperativeMatrixLayoutColumnMajor);
    [[unroll]] for (int i2 = 0; i2 < 2; ++i2) {
      coopMatLoad(a_fragments[0], tiles_shared, thread_y * 1600 + i2 * 800 + value10, 100,
          gl_CooperativeMatrixLayoutRowMajor);
      accumulators[i2] = coopMatMulAdd(a_fragments[0], b_fragments[0], accumulators[i2]);
    }
  }
  const int value10 = thread_y * 64;
  const int value11 = value7 + value8;
  [[unroll]] for (int i = 0; i < 2; ++i) {
    barrier();
    coopMatStore(accumulators[i], spilled_shared, value7, 2, gl_CooperativeMatrixLayoutRowMajor);
    barrier();
    float own_accumulators_local[8];
    [[unroll]] for (int i2 = 0; i2 < 2; ++i2) {
      const vec4 whole = spilled_shared[value11 + i2];
      own_accumulators_local[i2 * 4] = whole.x;
      own_accumulators_local[i2 * 4 + 1] = whole.y;
      own_accumulators_local[i2 * 4 + 2] = whole.z;
      own_accumulators_local[i2 * 4 + 3] = whole.w;
    }
    float16_t results_local[8];
    [[unroll]] for (int i2 = 0; i2 < 8; ++i2) {
      results_local[i2] = 0.0hf;
    }
    if (uint(value5 + i - 1) < 6u && uint(thread_x - 1) < 6u) {
      float16_t results_local2[8];
      [[unroll]] for (int i2 = 0; i2 < 8; ++i2) {
        results_local2[i2] = rounded_half(float16_t(own_accumulators_local[i2]));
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
    const uvec4 whole = uvec4(packFloat2x16(f16vec2(results_local[0], results_local[1])),
        packFloat2x16(f16vec2(results_local[2], results_local[3])),
        packFloat2x16(f16vec2(results_local[4], results_local[5])),
        packFloat2x16(f16vec2(results_local[6], results_local[7])));
    tiles_shared[value10 + i * 32 + value3 + 7200] = whole.x;
    tiles_shared[value10 + i * 32 + value3 + 7200 + 1] = whole.y;
    tiles_shared[value10 + i * 32 + value3 + 7200 + 2] = whole.z;
    tiles_shared[value10 + i * 32 + value3 + 7200 + 3] = whole.w;
  }
  barrier();
  if (thread_y < 1) {
    const uvec4 whole = w_of_2_by8[value4];
    tiles_shared[value9 + 7748] = whole.x;
    tiles_shared[value9 + 7748 + 1] = whole.y;
    tiles_shared[value9 + 7748 + 2] = whole.z;
    tiles_shared[value9 + 7748 + 3] = whole.w;
  }
  if (thread_y < 3) {
    float depthwise_local[12];
    [[unroll]] for (int i = 0; i < 12; ++i) {
      depthwise_local[i] = 0.0;
    }
    float taps_local[18];
    const int value12 = thread_x % 4;
    const int value13 = value6 * 12;
    [[unroll]] for (int i = 0; i < 4; ++i) {
      float16_t raw_local[10];
      float window_local[10];
      [[unroll]] for (int i2 = 0; i2 < 5; ++i2) {
        const uint whole = tiles_shared[value10 + i * 32 + value13 + i2 * 4 + value12 + 7200];
        raw_local[i2 * 2] = unpackFloat2x16(whole).x;
        raw_local[i2 * 2 + 1] = unpackFloat2x16(whole).y;
      }
      [[unroll]] for (int i2 = 0; i2 < 10; ++i2) {
        window_local[i2] = float(raw_local[i2]);
      }
      [[unroll]] for (int i2 = 0; i2 < 2; ++i2) {
        const int value14 = min(i, 1);
        const int value15 = value14 - i2;
        if (0 <= value15 && i + i2 - value14 < 3) {
          const int value16 = i * 6 + i2 * 6;
          const int value17 = value14 * 6;
          if (value15 == 0 || i < 1) {
            [[unroll]] for (int i3 = 0; i3 < 3; ++i3) {
              float16_t raw_taps_local[2];
              const uint whole = tiles_shared[i * 12 + i2 * 12 + i3 * 4 + value12 + 7456 - value14 * 12];
              raw_taps_local[0] = unpackFloat2x16(whole).x;
              raw_taps_local[1] = unpackFloat2x16(whole).y;
              [[unroll]] for (int i4 = 0; i4 < 2; ++i4) {
                taps_local[value16 + i3 * 2 + i4 - value17] = float(raw_taps_local[i4]);
              }
            }
          }
          [[unroll]] for (int i3 = 0; i3 < 3; ++i3) {
            [[unroll]] for (int i4 = 0; i4 < 3; ++i4) {
              [[unroll]] for (int i5 = 0; i5 < 2; ++i5) {
                const int value18 = i3 * 2;
                const int value19 = i5 * 6 + value14 * 3 + i4 - i2 * 3;
                depthwise_local[value19] = depthwise_local[value19] + window_local[i4 * 2 + value18 + i5] *
                    taps_local[value16 + value18 + i5 - value17];
              }
            }
          }
        }
      }
    }
    [[unroll]] for (int i = 0; i < 6; ++i) {
      float16_t results_local[2];
      [[unroll]] for (int i2 = 0; i2 < 2; ++i2) {
        results_local[i2] = 0.0hf;
      }
      float16_t results_local2[2];
      [[unroll]] for (int i2 = 0; i2 < 2; ++i2) {
        results_local2[i2] = rounded_half(float16_t(depthwise_local[i2 * 6 + i]));
      }
      const uint whole = packFloat2x16(f16vec2(results_local2[0], results_local2[1]));
      results_local[0] = unpackFloat2x16(whole).x;
      results_local[1] = unpackFloat2x16(whole).y;
      tiles_shared[thread_y * 48 + i / 3 * 24 + value13 + i % 3 * 4 + value12 + 7492] =
          packFloat2x16(f16vec2(results_local[0], results_local[1]));
    }
  }
  coopmat<float, gl_ScopeSubgroup, 8, 8, gl_MatrixUseAccumulator> accumulators2[2];
  [[unroll]] for (int i = 0; i < 2; ++i) {
    accumulators2[i] = coopmat<float, gl_ScopeSubgroup, 8, 8, gl_MatrixUseAccumulator>(0.0);
  }
  barrier();
  coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseA> a_fragments2[1];
  coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseB> b_fragments2[1];
  for (int i = 0; i < 1; ++i) {
    coopMatLoad(b_fragments2[0], tiles_shared, 7748, 4, gl_CooperativeMatrixLayoutColumnMajor);
    [[unroll]] for (int i2 = 0; i2 < 2; ++i2) {
      coopMatLoad(a_fragments2[0], tiles_shared, value10 + i2 * 32 + 7492, 4, gl_CooperativeMatrixLayoutRowMajor);
      accumulators2[i2] = coopMatMulAdd(a_fragments2[0], b_fragments2[0], accumulators2[i2]);
    }
  }
  [[unroll]] for (int i = 0; i < 2; ++i) {
    barrier();
    coopMatStore(accumulators2[i], spilled_shared, value7, 2, gl_CooperativeMatrixLayoutRowMajor);
    barrier();
    float own_accumulators_local[8];
    [[unroll]] for (int i2 = 0; i2 < 2; ++i2) {
      const vec4 whole = spilled_shared[value11 + i2];
      own_accumulators_local[i2 * 4] = whole.x;
      own_accumulators_local[i2 * 4 + 1] = whole.y;
      own_accumulators_local[i2 * 4 + 2] = whole.z;
      own_accumulators_local[i2 * 4 + 3] = whole.w;
    }
    if (thread_y * 4 + i * 2 + value6 < 9) {
      float16_t results_local[8];
      [[unroll]] for (int i2 = 0; i2 < 8; ++i2) {
        results_local[i2] = float16_t(own_accumulators_local[i2]);
      }
      y_of_2_by8[block_x * 72 + value2 + i * 16 + value8 + 1] =
          uvec4(packFloat2x16(f16vec2(results_local[0], results_local[1])),
          packFloat2x16(f16vec2(results_local[2], results_local[3])),
          packFloat2x16(f16vec2(results_local[4], results_local[5])),
          packFloat2x16(f16vec2(results_local[6], results_local[7])));
    }
  }
}
