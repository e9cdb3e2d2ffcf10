// Function: conv2d_2_kernel
#define read_texel_half(image, x, y, z) read_imageh(image, image_sampler, (int4)(x, y, z, 0))
#define read_texel_float(image, x, y, z) read_imagef(image, image_sampler, (int4)(x, y, z, 0))
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#elif defined(cl_amd_fp16)
#pragma OPENCL EXTENSION cl_amd_fp16 : enable
#else
#error "Half precision floating point not supported by OpenCL implementation on your device." 
#endif

__kernel void conv2d_2_kernel(image2d_array_t w_ptr, image2d_array_t x_ptr, __write_only image2d_array_t y_ptr,
    int size);
__kernel void conv2d_2_kernel(image2d_array_t w_ptr, image2d_array_t x_ptr, __write_only image2d_array_t y_ptr,
    int size) {
  const sampler_t image_sampler = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
  float conv_local_pad_ptr[4];
  half x_reindex_global_pad_local_ptr[4];
  half4 w_reindex_global_local_ptr[4];
  half4 channels_ptr[1];
  half results_ptr[4];
  vstore4(((float4)(0.000000e+00f, 0.000000e+00f, 0.000000e+00f, 0.000000e+00f)), 0, conv_local_pad_ptr + 0);
  half4 texel = read_texel_half(x_ptr, ((((convert_int(get_group_id(0))) & 1) * 16) +
      ((convert_int(get_local_id(0))) * 4)),
      (((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1)))) % 6),
      (((((convert_int(get_group_id(0))) >> 1) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel, 0, x_reindex_global_pad_local_ptr + 0);
  half4 texel_1 = read_texel_half(w_ptr, 0, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_1;
  half4 texel_2 = read_texel_half(w_ptr, 1, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_2;
  half4 texel_3 = read_texel_half(w_ptr, 2, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_3;
  half4 texel_4 = read_texel_half(w_ptr, 3, (convert_int(get_local_id(2))), 0);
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
  half4 texel_5 = read_texel_half(x_ptr, (((((convert_int(get_group_id(0))) & 1) * 16) +
      ((convert_int(get_local_id(0))) * 4)) + 1),
      (((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1)))) % 6),
      (((((convert_int(get_group_id(0))) >> 1) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_5, 0, x_reindex_global_pad_local_ptr + 0);
  half4 texel_6 = read_texel_half(w_ptr, 4, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_6;
  half4 texel_7 = read_texel_half(w_ptr, 5, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_7;
  half4 texel_8 = read_texel_half(w_ptr, 6, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_8;
  half4 texel_9 = read_texel_half(w_ptr, 7, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_9;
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
  half4 texel_10 = read_texel_half(x_ptr,
      (((((convert_int(get_group_id(0))) & 1) * 16) + ((convert_int(get_local_id(0))) * 4)) + 2),
      (((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1)))) % 6),
      (((((convert_int(get_group_id(0))) >> 1) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_10, 0, x_reindex_global_pad_local_ptr + 0);
  half4 texel_11 = read_texel_half(w_ptr, 8, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_11;
  half4 texel_12 = read_texel_half(w_ptr, 9, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_12;
  half4 texel_13 = read_texel_half(w_ptr, 10, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_13;
  half4 texel_14 = read_texel_half(w_ptr, 11, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_14;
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
  half4 texel_15 = read_texel_half(x_ptr,
      (((((convert_int(get_group_id(0))) & 1) * 16) + ((convert_int(get_local_id(0))) * 4)) + 3),
      (((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1)))) % 6),
      (((((convert_int(get_group_id(0))) >> 1) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_15, 0, x_reindex_global_pad_local_ptr + 0);
  half4 texel_16 = read_texel_half(w_ptr, 12, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_16;
  half4 texel_17 = read_texel_half(w_ptr, 13, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_17;
  half4 texel_18 = read_texel_half(w_ptr, 14, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_18;
  half4 texel_19 = read_texel_half(w_ptr, 15, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_19;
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
  if (((bool)(((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1)))) < (size * 6))) &&
      ((bool)(((((convert_int(get_group_id(0))) & 1) * 2) + ((convert_int(get_local_id(0))) >> 1)) < 3))) {
    channels_ptr[0] = ((half4)((half)0.000000e+00f, (half)0.000000e+00f, (half)0.000000e+00f, (half)0.000000e+00f));
    results_ptr[0] = (convert_half(conv_local_pad_ptr[0]));
    results_ptr[1] = (convert_half(conv_local_pad_ptr[1]));
    results_ptr[2] = (convert_half(conv_local_pad_ptr[2]));
    results_ptr[3] = (convert_half(conv_local_pad_ptr[3]));
    channels_ptr[0] = vload4(0, results_ptr + 0);
    half4 texel_20 = channels_ptr[0];
    write_imageh(y_ptr, (int4)((((((convert_int(get_group_id(0))) & 1) * 16) + ((convert_int(get_local_id(0))) * 4)) +
        (convert_int(get_local_id(2)))), (((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1))))
        % 6), (((((convert_int(get_group_id(0))) >> 1) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3), 0),
        as_half4(texel_20));
  }
}

