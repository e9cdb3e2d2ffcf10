// Function: conv2d_relu_1_kernel
#define read_texel_half(image, x, y, z) read_imageh(image, image_sampler, (int4)(x, y, z, 0))
#define read_texel_float(image, x, y, z) read_imagef(image, image_sampler, (int4)(x, y, z, 0))
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#elif defined(cl_amd_fp16)
#pragma OPENCL EXTENSION cl_amd_fp16 : enable
#else
#error "Half precision floating point not supported by OpenCL implementation on your device." 
#endif

__kernel void conv2d_relu_1_kernel(__global float* restrict bias_ptr, image2d_array_t w_ptr, image2d_array_t x_ptr,
    __write_only image2d_array_t y_ptr, int size);
__kernel void conv2d_relu_1_kernel(__global float* restrict bias_ptr, image2d_array_t w_ptr, image2d_array_t x_ptr,
    __write_only image2d_array_t y_ptr, int size) {
  const sampler_t image_sampler = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
  float conv_local_pad_ptr[4];
  half x_reindex_global_pad_local_ptr[4];
  half4 w_reindex_global_local_ptr[4];
  half4 channels_ptr[1];
  float bias_lanes_ptr[4];
  half results_ptr[4];
  vstore4(((float4)(0.000000e+00f, 0.000000e+00f, 0.000000e+00f, 0.000000e+00f)), 0, conv_local_pad_ptr + 0);
  half4 texel = read_texel_half(x_ptr, ((convert_int(get_group_id(0))) & 3),
      ((((convert_int(get_group_id(0))) >> 2) * 64) + (convert_int(get_local_id(1)))), 0);
  vstore4(texel, 0, x_reindex_global_pad_local_ptr + 0);
  half4 texel_1 = read_texel_half(w_ptr, 0, 0, 0);
  w_reindex_global_local_ptr[0] = texel_1;
  half4 texel_2 = read_texel_half(w_ptr, 1, 0, 0);
  w_reindex_global_local_ptr[1] = texel_2;
  half4 texel_3 = read_texel_half(w_ptr, 2, 0, 0);
  w_reindex_global_local_ptr[2] = texel_3;
  half4 texel_4 = read_texel_half(w_ptr, 3, 0, 0);
  w_reindex_global_local_ptr[3] = texel_4;
  vstore4((((convert_float4(((half4)(x_reindex_global_pad_local_ptr[0], x_reindex_global_pad_local_ptr[0],
      x_reindex_global_pad_local_ptr[0], x_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(x_reindex_global_pad_local_ptr[1], x_reindex_global_pad_local_ptr[1],
      x_reindex_global_pad_local_ptr[1], x_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(x_reindex_global_pad_local_ptr[2], x_reindex_global_pad_local_ptr[2],
      x_reindex_global_pad_local_ptr[2], x_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(x_reindex_global_pad_local_ptr[3], x_reindex_global_pad_local_ptr[3],
      x_reindex_global_pad_local_ptr[3], x_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  if (((((convert_int(get_group_id(0))) >> 2) * 64) + (convert_int(get_local_id(1)))) < size) {
    channels_ptr[0] = ((half4)((half)0.000000e+00f, (half)0.000000e+00f, (half)0.000000e+00f, (half)0.000000e+00f));
    vstore4(vload4(0, bias_ptr + 0), 0, bias_lanes_ptr + 0);
    results_ptr[0] = (convert_half(max((float)(conv_local_pad_ptr[0] + bias_lanes_ptr[0]), (float)0.000000e+00f)));
    results_ptr[1] = (convert_half(max((float)(conv_local_pad_ptr[1] + bias_lanes_ptr[1]), (float)0.000000e+00f)));
    results_ptr[2] = (convert_half(max((float)(conv_local_pad_ptr[2] + bias_lanes_ptr[2]), (float)0.000000e+00f)));
    results_ptr[3] = (convert_half(max((float)(conv_local_pad_ptr[3] + bias_lanes_ptr[3]), (float)0.000000e+00f)));
    channels_ptr[0] = vload4(0, results_ptr + 0);
    half4 texel_5 = channels_ptr[0];
    write_imageh(y_ptr, (int4)(((convert_int(get_group_id(0))) & 3),
        ((((convert_int(get_group_id(0))) >> 2) * 64) + (convert_int(get_local_id(1)))), 0, 0), as_half4(texel_5));
  }
}

