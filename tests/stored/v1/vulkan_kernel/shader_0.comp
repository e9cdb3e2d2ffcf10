#version 460
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

spirv_execution_mode(capabilities = [4467], 4462, 16);  // RoundingModeRTE for float16
layout(local_size_x = 8, local_size_y = 1, local_size_z = 1) in;

layout(binding = 0) restrict readonly buffer w_by8_block { uvec4 w_by8[]; };
layout(binding = 1) restrict readonly buffer x_by8_block { uvec4 x_by8[]; };
layout(binding = 2) restrict buffer y_by8_block { uvec4 y_by8[]; };
layout(push_constant) uniform Sizes { int first_block; int batch; };
shared uvec4 ring_shared[24];
shared uvec4 ring_shared2[16];
shared vec4 conv_local_shared[16];

void main() {
  const int block_x = first_block + int(gl_WorkGroupID.x);
  const int thread_x = int(gl_SubgroupInvocationID);
  const int thread_y = int(gl_SubgroupID);
  coopmat<float, gl_ScopeSubgroup, 8, 8, gl_MatrixUseAccumulator> sums[1];
  sums[0] = coopmat<float, gl_ScopeSubgroup, 8, 8, gl_MatrixUseAccumulator>(0.0);
  uvec4 in_flight_local[2];
  uvec4 in_flight_local2[2];
  const int value = block_x / 3;
  const int value2 = thread_x * 3;
  const int value3 = block_x % 3;
  [[unroll]] for (int turn = 0; turn < 2; ++turn) {
    in_flight_local[turn] = x_by8[value * 16 + turn * 8 + thread_x];
  }
  [[unroll]] for (int turn = 0; turn < 2; ++turn) {
    in_flight_local2[turn] = w_by8[turn * 24 + value2 + value3];
  }
  [[unroll]] for (int turn = 0; turn < 2; ++turn) {
    ring_shared[turn * 12 + thread_x / 2 * 3 + thread_x % 2] = in_flight_local[turn];
  }
  [[unroll]] for (int turn = 0; turn < 2; ++turn) {
    ring_shared2[turn * 8 + thread_x] = in_flight_local2[turn];
  }
  barrier();
  [[unroll]] for (int i = 0; i < 2; ++i) {
    coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseA> a_fragments[1];
    coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseB> b_fragments[1];
    coopMatLoad(a_fragments[0], ring_shared, i, 3, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(b_fragments[0], ring_shared2, i * 8, 1, gl_CooperativeMatrixLayoutRowMajor);
    sums[0] = coopMatMulAdd(a_fragments[0], b_fragments[0], sums[0]);
  }
  barrier();
  coopMatStore(sums[0], conv_local_shared, 0, 2, gl_CooperativeMatrixLayoutRowMajor);
  barrier();
  if (block_x / 27 < batch) {
    float conv_local_shared_lanes_local[8];
    const int value4 = thread_x * 2;
    const vec4 whole = conv_local_shared[value4];
    conv_local_shared_lanes_local[0] = whole.x;
    conv_local_shared_lanes_local[1] = whole.y;
    conv_local_shared_lanes_local[2] = whole.z;
    conv_local_shared_lanes_local[3] = whole.w;
    const vec4 whole2 = conv_local_shared[value4 + 1];
    conv_local_shared_lanes_local[4] = whole2.x;
    conv_local_shared_lanes_local[5] = whole2.y;
    conv_local_shared_lanes_local[6] = whole2.z;
    conv_local_shared_lanes_local[7] = whole2.w;
    float16_t results_local[8];
    [[unroll]] for (int i = 0; i < 8; ++i) {
      results_local[i] = float16_t(conv_local_shared_lanes_local[i]);
    }
    y_by8[value * 24 + value2 + value3] = uvec4(packFloat2x16(f16vec2(results_local[0], results_local[1])), packFloat2x16(f16vec2(results_local[2], results_local[3])), packFloat2x16(f16vec2(results_local[4], results_local[5])), packFloat2x16(f16vec2(results_local[6], results_local[7])));
  }
}
