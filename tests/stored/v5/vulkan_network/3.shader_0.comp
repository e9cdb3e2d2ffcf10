#version 460
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_spirv_intrinsics : require

spirv_execution_mode(capabilities = [4467], 4462, 16);  // RoundingModeRTE
spirv_execution_mode(capabilities = [4467], 4462, 32);  // RoundingModeRTE
layout(local_size_x = 64, local_size_y = 1, local_size_z = 1) in;

layout(binding = 0) restrict buffer lambda_data_block { float lambda_data[]; };
layout(binding = 1) restrict readonly buffer x0_by8_block { uvec4 x0_by8[]; };
layout(push_constant) uniform Sizes { int first_block; int size; };

float max_or_nan(float a, float b) { return isnan(a) ? a : isnan(b) ? b : max(a, b); }

void main() {  // softmax_6_kernel
  const int value = size * 576;
  const int block_x = first_block + int(gl_WorkGroupID.x);
  const int thread_x = int(gl_LocalInvocationID.x);
  float accumulators_local[1];
  float accumulators_local2[1];
  float16_t fetched_local[16];
  accumulators_local[0] = -3.4028235e+38;
  accumulators_local2[0] = 0.0;
  const int value2 = size * 36;
  const int value3 = block_x * 64 + thread_x;
  if (value3 < value2) {
    [[unroll]] for (int i = 0; i < 2; ++i) {
      const uvec4 whole = x0_by8[block_x * 128 + thread_x * 2 + i];
      fetched_local[i * 8] = unpackFloat2x16(whole.x).x;
      fetched_local[i * 8 + 1] = unpackFloat2x16(whole.x).y;
      fetched_local[i * 8 + 2] = unpackFloat2x16(whole.y).x;
      fetched_local[i * 8 + 3] = unpackFloat2x16(whole.y).y;
      fetched_local[i * 8 + 4] = unpackFloat2x16(whole.z).x;
      fetched_local[i * 8 + 5] = unpackFloat2x16(whole.z).y;
      fetched_local[i * 8 + 6] = unpackFloat2x16(whole.w).x;
      fetched_local[i * 8 + 7] = unpackFloat2x16(whole.w).y;
    }
  }
  if (value3 < value2) {
    [[unroll]] for (int i = 0; i < 2; ++i) {
      [[unroll]] for (int i2 = 0; i2 < 8; ++i2) {
        accumulators_local[0] = max_or_nan(accumulators_local[0], float(fetched_local[i * 8 + i2]));
      }
    }
  }
  if (value3 < value2) {
    [[unroll]] for (int i = 0; i < 2; ++i) {
      [[unroll]] for (int i2 = 0; i2 < 8; ++i2) {
        accumulators_local2[0] = accumulators_local2[0] + exp(float(fetched_local[i * 8 + i2]) - accumulators_local[0]);
      }
    }
  }
  if (value3 < value2) {
    [[unroll]] for (int i = 0; i < 2; ++i) {
      [[unroll]] for (int i2 = 0; i2 < 8; ++i2) {
        lambda_data[(block_x * 16 + thread_x / 4) / 9 * 576 + i * 288 + i2 * 36 + value3 % 36] =
            exp(float(fetched_local[i * 8 + i2]) - accumulators_local[0]) / accumulators_local2[0];
      }
    }
  }
}
