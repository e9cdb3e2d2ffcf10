// Function: softmax_6_kernel
#ifndef has_tir_conv_max_float
#define has_tir_conv_max_float
float tir_conv_max_float(float a, float b) { return a > b || a != a ? a : b; }
#endif
#define read_texel_half(image, x, y, z) read_imageh(image, image_sampler, (int4)(x, y, z, 0))
#define read_texel_float(image, x, y, z) read_imagef(image, image_sampler, (int4)(x, y, z, 0))
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#elif defined(cl_amd_fp16)
#pragma OPENCL EXTENSION cl_amd_fp16 : enable
#else
#error "Half precision floating point not supported by OpenCL implementation on your device." 
#endif

__kernel void softmax_6_kernel(__global float* restrict lambda_ptr, image2d_array_t x0_ptr, int size);
__kernel void softmax_6_kernel(__global float* restrict lambda_ptr, image2d_array_t x0_ptr, int size) {
  const sampler_t image_sampler = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
  float accumulators_ptr[1];
  float accumulators_ptr_1[1];
  half fetched_ptr[4];
  __local float partial_ptr[64];
  accumulators_ptr[0] = as_float(-8388609);
  accumulators_ptr_1[0] = 0.000000e+00f;
  if ((((convert_int(get_group_id(0))) * 16) + ((convert_int(get_local_id(0))) >> 2)) < (size * 36)) {
    vstore4(read_texel_half(x0_ptr, ((((((convert_int(get_group_id(0))) * 16) + ((convert_int(get_local_id(0))) >> 2)) %
        6) * 4) + ((convert_int(get_local_id(0))) & 3)),
        (((((convert_int(get_group_id(0))) * 8) + ((convert_int(get_local_id(0))) >> 3)) % 18) / 3),
        ((((convert_int(get_group_id(0))) * 4) + ((convert_int(get_local_id(0))) >> 4)) / 9)), 0, fetched_ptr + 0);
  }
  if ((((convert_int(get_group_id(0))) * 16) + ((convert_int(get_local_id(0))) >> 2)) < (size * 36)) {
    accumulators_ptr[0] = tir_conv_max_float(accumulators_ptr[0], (convert_float(fetched_ptr[0])));
    accumulators_ptr[0] = tir_conv_max_float(accumulators_ptr[0], (convert_float(fetched_ptr[1])));
    accumulators_ptr[0] = tir_conv_max_float(accumulators_ptr[0], (convert_float(fetched_ptr[2])));
    accumulators_ptr[0] = tir_conv_max_float(accumulators_ptr[0], (convert_float(fetched_ptr[3])));
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  partial_ptr[(convert_int(get_local_id(0)))] = accumulators_ptr[0];
  barrier(CLK_LOCAL_MEM_FENCE);
  accumulators_ptr[0] = tir_conv_max_float(tir_conv_max_float(partial_ptr[((convert_int(get_local_id(0))) -
      ((convert_int(get_local_id(0))) & 3))],
      partial_ptr[(((convert_int(get_local_id(0))) + 2) - ((convert_int(get_local_id(0))) & 3))]),
      tir_conv_max_float(partial_ptr[(((convert_int(get_local_id(0))) + 1) - ((convert_int(get_local_id(0))) & 3))],
      partial_ptr[(((convert_int(get_local_id(0))) + 3) - ((convert_int(get_local_id(0))) & 3))]));
  if ((((convert_int(get_group_id(0))) * 16) + ((convert_int(get_local_id(0))) >> 2)) < (size * 36)) {
    accumulators_ptr_1[0] = (accumulators_ptr_1[0] + exp(((convert_float(fetched_ptr[0])) - accumulators_ptr[0])));
    accumulators_ptr_1[0] = (accumulators_ptr_1[0] + exp(((convert_float(fetched_ptr[1])) - accumulators_ptr[0])));
    accumulators_ptr_1[0] = (accumulators_ptr_1[0] + exp(((convert_float(fetched_ptr[2])) - accumulators_ptr[0])));
    accumulators_ptr_1[0] = (accumulators_ptr_1[0] + exp(((convert_float(fetched_ptr[3])) - accumulators_ptr[0])));
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  partial_ptr[(convert_int(get_local_id(0)))] = accumulators_ptr_1[0];
  barrier(CLK_LOCAL_MEM_FENCE);
  accumulators_ptr_1[0] = ((partial_ptr[((convert_int(get_local_id(0))) - ((convert_int(get_local_id(0))) & 3))] +
      partial_ptr[(((convert_int(get_local_id(0))) + 2) - ((convert_int(get_local_id(0))) & 3))]) +
      (partial_ptr[(((convert_int(get_local_id(0))) + 1) - ((convert_int(get_local_id(0))) & 3))] +
      partial_ptr[(((convert_int(get_local_id(0))) + 3) - ((convert_int(get_local_id(0))) & 3))]));
  if ((((convert_int(get_group_id(0))) * 16) + ((convert_int(get_local_id(0))) >> 2)) < (size * 36)) {
    lambda_ptr[(((((((convert_int(get_group_id(0))) * 4) + ((convert_int(get_local_id(0))) >> 4)) / 9) * 576) +
        (((convert_int(get_local_id(0))) & 3) * 144)) +
        ((((convert_int(get_group_id(0))) * 16) + ((convert_int(get_local_id(0))) >> 2)) % 36))] =
        (exp(((convert_float(fetched_ptr[0])) - accumulators_ptr[0])) / accumulators_ptr_1[0]);
    lambda_ptr[((((((((convert_int(get_group_id(0))) * 4) + ((convert_int(get_local_id(0))) >> 4)) / 9) * 576) +
        (((convert_int(get_local_id(0))) & 3) * 144)) +
        ((((convert_int(get_group_id(0))) * 16) + ((convert_int(get_local_id(0))) >> 2)) % 36)) + 36)] =
        (exp(((convert_float(fetched_ptr[1])) - accumulators_ptr[0])) / accumulators_ptr_1[0]);
    lambda_ptr[((((((((convert_int(get_group_id(0))) * 4) + ((convert_int(get_local_id(0))) >> 4)) / 9) * 576) +
        (((convert_int(get_local_id(0))) & 3) * 144)) +
        ((((convert_int(get_group_id(0))) * 16) + ((convert_int(get_local_id(0))) >> 2)) % 36)) + 72)] =
        (exp(((convert_float(fetched_ptr[2])) - accumulators_ptr[0])) / accumulators_ptr_1[0]);
    lambda_ptr[((((((((convert_int(get_group_id(0))) * 4) + ((convert_int(get_local_id(0))) >> 4)) / 9) * 576) +
        (((convert_int(get_local_id(0))) & 3) * 144)) +
        ((((convert_int(get_group_id(0))) * 16) + ((convert_int(get_local_id(0))) >> 2)) % 36)) + 108)] =
        (exp(((convert_float(fetched_ptr[3])) - accumulators_ptr[0])) / accumulators_ptr_1[0]);
  }
}

