#version 460
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_spirv_intrinsics : require

spirv_execution_mode(capabilities = [4467], 4462, 16);  // RoundingModeRTE
spirv_execution_mode(capabilities = [4467], 4462, 32);  // RoundingModeRTE
layout(local_size_x = 128, local_size_y = 1, local_size_z = 1) in;

layout(binding = 0) restrict buffer max_pool2d_data_block { float max_pool2d_data[]; };
layout(binding = 1) restrict readonly buffer x0_data_block { float16_t x0_data[]; };
layout(push_constant) uniform Sizes { int first_block; int size; };

// The % operator is undefined for negative numbers.
int truncated_mod(int a, int b) { return a - a / b * b; }

int floor_div(int a, int b) { return a / b - int(a / b * b != a && (a < int(0)) != (b < int(0))); }

int floor_mod(int a, int b) {
  int rest = a - a / b * b;
  return rest != int(0) && (rest < int(0)) != (b < int(0)) ? rest + b : rest;
}

void main() {  // max_pool2d_repeat_add_2_kernel
  const int value = size / 2;
  const int value2 = value * 8;
  const int block_x = first_block + int(gl_WorkGroupID.x);
  const int thread_x = int(gl_LocalInvocationID.x);
  if (block_x * 128 + thread_x < value2) {
    float sums_local[1];
    sums_local[0] = -3.4028235e+38;
    const int value3 = thread_x % 2;
    const int value4 = block_x * 64 + thread_x / 2;
    for (int i = 0; i < 2; ++i) {
      for (int i2 = 0; i2 < 2; ++i2) {
        sums_local[0] = max(sums_local[0], float(x0_data[(truncated_mod(value4, value) < 0 && 0 < value || 0 <
            truncated_mod(value4, value) && value < 0 ? truncated_mod(value4, value) + value :
            truncated_mod(value4, value)) * 32 +
            floor_div(value4 / value - (truncated_mod(value4, value) < 0 && 0 < value || 0 <
            truncated_mod(value4, value) && value < 0 ? 1 : 0), 4) * size * 16 + i * 16 + value3 * 8 + i2 * 4 +
            floor_mod(value4 / value - (truncated_mod(value4, value) < 0 && 0 < value || 0 <
            truncated_mod(value4, value) && value < 0 ? 1 : 0), 4)]));
      }
    }
    max_pool2d_data[(value4 / value - (truncated_mod(value4, value) < 0 && 0 < value || 0 < truncated_mod(value4, value)
        && value < 0 ? 1 : 0)) * value * 2 + (truncated_mod(value4, value) < 0 && 0 < value || 0 <
        truncated_mod(value4, value) && value < 0 ? truncated_mod(value4, value) + value : truncated_mod(value4, value))
        * 2 + value3] = sums_local[0];
  }
}
