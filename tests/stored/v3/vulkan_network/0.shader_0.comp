#version 460
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_spirv_intrinsics : require

spirv_execution_mode(capabilities = [4467], 4462, 16);  // RoundingModeRTE
spirv_execution_mode(capabilities = [4467], 4462, 32);  // RoundingModeRTE
layout(local_size_x = 128, local_size_y = 1, local_size_z = 1) in;

layout(binding = 0) restrict buffer lambda_data_block { float16_t lambda_data[]; };
layout(binding = 1) restrict readonly buffer x0_data_block { float x0_data[]; };
layout(push_constant) uniform Sizes { int first_block; int size; };

// The % operator is undefined for negative numbers.
int truncated_mod(int a, int b) { return a - a / b * b; }

void main() {  // convert_0_kernel
  const int value = size * 16;
  const int block_x = first_block + int(gl_WorkGroupID.x);
  const int thread_x = int(gl_LocalInvocationID.x);
  if (block_x * 128 + thread_x < value) {
    const int value2 = thread_x % 16;
    const int value3 = block_x * 8 + thread_x / 16;
    lambda_data[value3 / size * size * 16 + truncated_mod(value3, size) * 16 + value2] =
        float16_t(x0_data[(value3 / size * 4 + thread_x % 4) * size * 4 + truncated_mod(value3, size) * 4 + value2 /
        4]);
  }
}
