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
layout(local_size_x = 8, local_size_y = 2, local_size_z = 1) in;

layout(binding = 0) restrict readonly buffer bias_by4_block { vec4 bias_by4[]; };
layout(binding = 1) restrict readonly buffer w_by4_block { uvec2 w_by4[]; };
layout(binding = 2) restrict readonly buffer x_by4_block { uvec2 x_by4[]; };
layout(binding = 3) restrict buffer y_by4_block { uvec2 y_by4[]; };
layout(push_constant) uniform Sizes { int first_block; int size; };
shared uvec2 stages_shared[256];
shared uvec2 stages_shared2[16];
shared vec4 conv_local_pad_shared[32];

void main() {  // conv2d_relu_1_kernel
  const int value = size * 16;
  const int block_x = first_block + int(gl_WorkGroupID.x);
  const int thread_x = int(gl_SubgroupInvocationID);
  const int thread_y = int(gl_SubgroupID);
  coopmat<float, gl_ScopeSubgroup, 8, 8, gl_MatrixUseAccumulator> accumulators[8];
  [[unroll]] for (int i = 0; i < 8; ++i) {
    accumulators[i] = coopmat<float, gl_ScopeSubgroup, 8, 8, gl_MatrixUseAccumulator>(0.0);
  }
  uvec2 in_flight_local[16];
  uvec2 in_flight_local2[1];
  const int value2 = block_x * 32;
  const int value3 = thread_x % 2;
  const int value4 = block_x * 128;
  const int value5 = thread_x / 2;
  for (int k_tile = 0; k_tile < 1; ++k_tile) {
    const int value6 = thread_y * 4;
    [[unroll]] for (int turn = 0; turn < 16; ++turn) {
      in_flight_local[turn] = value2 + turn * 2 + thread_y - size < 0 && value3 < 1 ?
          x_by4[value4 + turn * 8 + value6 + value5 + value3] : uvec2(0);
    }
    in_flight_local2[0] = thread_y < 1 && value3 < 1 ? w_by4[value6 + value5 + value3] : uvec2(0);
    const int value7 = thread_y * 8;
    [[unroll]] for (int turn = 0; turn < 16; ++turn) {
      stages_shared[turn * 16 + value7 + thread_x] = in_flight_local[turn];
    }
    stages_shared2[value7 + thread_x] = in_flight_local2[0];
    barrier();
    coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseA> a_fragments[8];
    coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseB> b_fragments[1];
    [[unroll]] for (int i = 0; i < 8; ++i) {
      coopMatLoad(a_fragments[i], stages_shared, thread_y * 128 + i * 16, 2, gl_CooperativeMatrixLayoutRowMajor);
    }
    coopMatLoad(b_fragments[0], stages_shared2, 0, 2, gl_CooperativeMatrixLayoutColumnMajor);
    [[unroll]] for (int i = 0; i < 8; ++i) {
      accumulators[i] = coopMatMulAdd(a_fragments[i], b_fragments[0], accumulators[i]);
    }
    barrier();
  }
  [[unroll]] for (int i = 0; i < 8; ++i) {
    barrier();
    const int value6 = thread_y * 16;
    coopMatStore(accumulators[i], conv_local_pad_shared, value6, 2, gl_CooperativeMatrixLayoutRowMajor);
    barrier();
    [[unroll]] for (int i2 = 0; i2 < 2; ++i2) {
      if (value2 + value6 + i * 2 + i2 - size < 0 && value3 < 1) {
        float conv_local_pad_shared_lanes_local[4];
        const vec4 whole = conv_local_pad_shared[value6 + i2 * 8 + thread_x];
        conv_local_pad_shared_lanes_local[0] = whole.x;
        conv_local_pad_shared_lanes_local[1] = whole.y;
        conv_local_pad_shared_lanes_local[2] = whole.z;
        conv_local_pad_shared_lanes_local[3] = whole.w;
        float bias_lanes_local[4];
        const vec4 whole2 = bias_by4[0];
        bias_lanes_local[0] = whole2.x;
        bias_lanes_local[1] = whole2.y;
        bias_lanes_local[2] = whole2.z;
        bias_lanes_local[3] = whole2.w;
        float16_t results_local[4];
        [[unroll]] for (int i3 = 0; i3 < 4; ++i3) {
          results_local[i3] = float16_t(max(conv_local_pad_shared_lanes_local[i3] + bias_lanes_local[i3], 0.0));
        }
        y_by4[value4 + thread_y * 64 + i * 8 + i2 * 4 + value5 + value3] =
            uvec2(packFloat2x16(f16vec2(results_local[0], results_local[1])),
            packFloat2x16(f16vec2(results_local[2], results_local[3])));
      }
    }
  }
}
