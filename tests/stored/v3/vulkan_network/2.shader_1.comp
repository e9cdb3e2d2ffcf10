#version 460
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_spirv_intrinsics : require

spirv_execution_mode(capabilities = [4467], 4462, 16);  // RoundingModeRTE
spirv_execution_mode(capabilities = [4467], 4462, 32);  // RoundingModeRTE
layout(local_size_x = 128, local_size_y = 1, local_size_z = 1) in;

layout(binding = 0) restrict buffer lambda_2_data_block { float lambda_2_data[]; };
layout(binding = 1) restrict readonly buffer max_pool2d_data_block { float max_pool2d_data[]; };
layout(binding = 2) restrict readonly buffer x0_data_block { float16_t x0_data[]; };
layout(push_constant) uniform Sizes { int first_block; int size; };

int floor_div(int a, int b) { return a / b - int(a / b * b != a && (a < int(0)) != (b < int(0))); }

// The % operator is undefined for negative numbers.
int truncated_mod(int a, int b) { return a - a / b * b; }

int floor_mod(int a, int b) {
  int rest = a - a / b * b;
  return rest != int(0) && (rest < int(0)) != (b < int(0)) ? rest + b : rest;
}

void main() {  // max_pool2d_repeat_add_2_kernel_1
  const int value = size / 2;
  const int value2 = size * 16;
  const int block_x = first_block + int(gl_WorkGroupID.x);
  const int thread_x = int(gl_LocalInvocationID.x);
  if (block_x * 128 + thread_x < value2) {
    const int value3 = thread_x % 4;
    const int value4 = block_x * 32 + thread_x / 4;
    lambda_2_data[value4 / size * size * 4 + truncated_mod(value4, size) * 4 + value3] =
        float(x0_data[floor_div(value4 / size, 4) * size * 16 + truncated_mod(value4, size) * 16 + value3 * 4 +
        floor_mod(value4 / size, 4)]) + max_pool2d_data[floor_div(truncated_mod(value4, size), 2) * 2 + value4 / size *
        value * 2 + value3 / 2];
  }
}
