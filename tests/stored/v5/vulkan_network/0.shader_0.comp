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
layout(local_size_x = 8, local_size_y = 1, local_size_z = 1) in;

layout(binding = 0) restrict readonly buffer w_by8_block { uvec4 w_by8[]; };
layout(binding = 1) restrict readonly buffer x_0_by4_block { vec4 x_0_by4[]; };
layout(binding = 2) restrict buffer y_by8_block { uvec4 y_by8[]; };
layout(push_constant) uniform Sizes { int first_block; int size; };
shared uvec2 stages_shared[16];
shared uvec4 stages_shared2[8];
shared vec4 conv_local_pad_shared[16];

// It returns x, but the driver cannot tell, and so must round x.
float16_t rounded_half(float16_t x) {
  return unpackFloat2x16(packFloat2x16(f16vec2(x)) ^ uint(first_block >> 31)).x;
}

void main() {  // conv2d_0_kernel
  const int value = size * 288;
  const int value2 = size * 9;
  const int block_x = first_block + int(gl_WorkGroupID.x);
  const int thread_x = int(gl_SubgroupInvocationID);
  const int thread_y = int(gl_SubgroupID);
  coopmat<float, gl_ScopeSubgroup, 8, 8, gl_MatrixUseAccumulator> accumulators[1];
  accumulators[0] = coopmat<float, gl_ScopeSubgroup, 8, 8, gl_MatrixUseAccumulator>(0.0);
  uvec2 in_flight_local[2];
  uvec4 in_flight_local2[1];
  for (int k_tile = 0; k_tile < 1; ++k_tile) {
    [[unroll]] for (int turn = 0; turn < 2; ++turn) {
      float x_0_lanes_local[4];
      const int value3 = block_x * 2 + thread_x % 2;
      const int value4 = value3 - value2;
      const vec4 whole = value4 < 0 ? x_0_by4[value3 / 9 * 72 + turn * 36 + thread_x / 2 * 9 + value3 % 9] : vec4(0);
      x_0_lanes_local[0] = whole.x;
      x_0_lanes_local[1] = whole.y;
      x_0_lanes_local[2] = whole.z;
      x_0_lanes_local[3] = whole.w;
      float16_t results_local[4];
      [[unroll]] for (int i = 0; i < 4; ++i) {
        results_local[i] = value4 < 0 ? rounded_half(float16_t(x_0_lanes_local[i])) : 0.0hf;
      }
      in_flight_local[turn] = uvec2(packFloat2x16(f16vec2(results_local[0], results_local[1])),
          packFloat2x16(f16vec2(results_local[2], results_local[3])));
    }
    in_flight_local2[0] = w_by8[thread_x];
    [[unroll]] for (int turn = 0; turn < 2; ++turn) {
      stages_shared[turn * 8 + thread_x] = in_flight_local[turn];
    }
    stages_shared2[thread_x] = in_flight_local2[0];
    barrier();
    coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseA> a_fragments[1];
    coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseB> b_fragments[1];
    coopMatLoad(a_fragments[0], stages_shared, 0, 2, gl_CooperativeMatrixLayoutColumnMajor);
    coopMatLoad(b_fragments[0], stages_shared2, 0, 1, gl_CooperativeMatrixLayoutRowMajor);
    accumulators[0] = coopMatMulAdd(a_fragments[0], b_fragments[0], accumulators[0]);
    barrier();
  }
  coopMatStore(accumulators[0], conv_local_pad_shared, 0, 2, gl_CooperativeMatrixLayoutRowMajor);
  barrier();
  const int value3 = block_x * 8 + thread_x;
  if (value3 < size * 36) {
    float conv_local_pad_shared_lanes_local[8];
    const int value4 = thread_x * 2;
    const vec4 whole = conv_local_pad_shared[value4];
    conv_local_pad_shared_lanes_local[0] = whole.x;
    conv_local_pad_shared_lanes_local[1] = whole.y;
    conv_local_pad_shared_lanes_local[2] = whole.z;
    conv_local_pad_shared_lanes_local[3] = whole.w;
    const vec4 whole2 = conv_local_pad_shared[value4 + 1];
    conv_local_pad_shared_lanes_local[4] = whole2.x;
    conv_local_pad_shared_lanes_local[5] = whole2.y;
    conv_local_pad_shared_lanes_local[6] = whole2.z;
    conv_local_pad_shared_lanes_local[7] = whole2.w;
    float16_t results_local[8];
    [[unroll]] for (int i = 0; i < 8; ++i) {
      results_local[i] = float16_t(conv_local_pad_shared_lanes_local[i]);
    }
    y_by8[value3] = uvec4(packFloat2x16(f16vec2(results_local[0], results_local[1])),
        packFloat2x16(f16vec2(results_local[2], results_local[3])),
        packFloat2x16(f16vec2(results_local[4], results_local[5])),
        packFloat2x16(f16vec2(results_local[6], results_local[7])));
  }
}
