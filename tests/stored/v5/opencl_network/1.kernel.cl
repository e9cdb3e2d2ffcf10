// Function: conv2d_relu_1_kernel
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

__kernel void conv2d_relu_1_kernel(image2d_array_t w_ptr, image2d_array_t x_ptr, __write_only image2d_array_t y_ptr,
    int size);
__kernel void conv2d_relu_1_kernel(image2d_array_t w_ptr, image2d_array_t x_ptr, __write_only image2d_array_t y_ptr,
    int size) {
  const sampler_t image_sampler = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
  float conv_local_pad_ptr[4];
  half padded_reindex_global_pad_local_ptr[4];
  half4 w_reindex_global_local_ptr[4];
  half4 channels_ptr[1];
  half results_ptr[4];
  vstore4(((float4)(0.000000e+00f, 0.000000e+00f, 0.000000e+00f, 0.000000e+00f)), 0, conv_local_pad_ptr + 0);
  half4 texel = read_texel_half(x_ptr, (((((convert_int(get_group_id(0))) % 3) * 4) +
      ((convert_int(get_local_id(0))) * 2)) - 2),
      ((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) - 1),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_1 = read_texel_half(w_ptr, 0, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_1;
  half4 texel_2 = read_texel_half(w_ptr, 9, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_2;
  half4 texel_3 = read_texel_half(w_ptr, 18, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_3;
  half4 texel_4 = read_texel_half(w_ptr, 27, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_4;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  half4 texel_5 = read_texel_half(x_ptr, ((((convert_int(get_group_id(0))) % 3) * 4) +
      ((convert_int(get_local_id(0))) * 2)),
      ((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) - 1),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_5, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_6 = read_texel_half(w_ptr, 1, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_6;
  half4 texel_7 = read_texel_half(w_ptr, 10, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_7;
  half4 texel_8 = read_texel_half(w_ptr, 19, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_8;
  half4 texel_9 = read_texel_half(w_ptr, 28, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_9;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  half4 texel_10 = read_texel_half(x_ptr,
      select(-1, (((((convert_int(get_group_id(0))) % 3) * 4) + ((convert_int(get_local_id(0))) * 2)) + 2),
      (convert_int((((((convert_int(get_group_id(0))) % 3) * 2) + (convert_int(get_local_id(0)))) < 5)))),
      ((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) - 1),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_10, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_11 = read_texel_half(w_ptr, 2, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_11;
  half4 texel_12 = read_texel_half(w_ptr, 11, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_12;
  half4 texel_13 = read_texel_half(w_ptr, 20, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_13;
  half4 texel_14 = read_texel_half(w_ptr, 29, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_14;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  half4 texel_15 = read_texel_half(x_ptr,
      (((((convert_int(get_group_id(0))) % 3) * 4) + ((convert_int(get_local_id(0))) * 2)) - 2),
      (((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_15, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_16 = read_texel_half(w_ptr, 3, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_16;
  half4 texel_17 = read_texel_half(w_ptr, 12, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_17;
  half4 texel_18 = read_texel_half(w_ptr, 21, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_18;
  half4 texel_19 = read_texel_half(w_ptr, 30, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_19;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  half4 texel_20 = read_texel_half(x_ptr,
      ((((convert_int(get_group_id(0))) % 3) * 4) + ((convert_int(get_local_id(0))) * 2)),
      (((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_20, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_21 = read_texel_half(w_ptr, 4, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_21;
  half4 texel_22 = read_texel_half(w_ptr, 13, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_22;
  half4 texel_23 = read_texel_half(w_ptr, 22, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_23;
  half4 texel_24 = read_texel_half(w_ptr, 31, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_24;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  half4 texel_25 = read_texel_half(x_ptr,
      select(-1, (((((convert_int(get_group_id(0))) % 3) * 4) + ((convert_int(get_local_id(0))) * 2)) + 2),
      (convert_int((((((convert_int(get_group_id(0))) % 3) * 2) + (convert_int(get_local_id(0)))) < 5)))),
      (((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_25, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_26 = read_texel_half(w_ptr, 5, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_26;
  half4 texel_27 = read_texel_half(w_ptr, 14, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_27;
  half4 texel_28 = read_texel_half(w_ptr, 23, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_28;
  half4 texel_29 = read_texel_half(w_ptr, 32, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_29;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  half4 texel_30 = read_texel_half(x_ptr,
      select(-1, (((((convert_int(get_group_id(0))) % 3) * 4) + ((convert_int(get_local_id(0))) * 2)) - 2),
      (convert_int(((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) < 5)))),
      ((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) + 1),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_30, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_31 = read_texel_half(w_ptr, 6, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_31;
  half4 texel_32 = read_texel_half(w_ptr, 15, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_32;
  half4 texel_33 = read_texel_half(w_ptr, 24, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_33;
  half4 texel_34 = read_texel_half(w_ptr, 33, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_34;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  half4 texel_35 = read_texel_half(x_ptr,
      select(-1, ((((convert_int(get_group_id(0))) % 3) * 4) + ((convert_int(get_local_id(0))) * 2)),
      (convert_int(((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) < 5)))),
      ((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) + 1),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_35, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_36 = read_texel_half(w_ptr, 7, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_36;
  half4 texel_37 = read_texel_half(w_ptr, 16, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_37;
  half4 texel_38 = read_texel_half(w_ptr, 25, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_38;
  half4 texel_39 = read_texel_half(w_ptr, 34, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_39;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  half4 texel_40 = read_texel_half(x_ptr,
      select(-1, (((((convert_int(get_group_id(0))) % 3) * 4) + ((convert_int(get_local_id(0))) * 2)) + 2),
      (convert_int((((bool)((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) < 5)) &&
      ((bool)(((((convert_int(get_group_id(0))) % 3) * 2) + (convert_int(get_local_id(0)))) < 5)))))),
      ((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) + 1),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_40, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_41 = read_texel_half(w_ptr, 8, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_41;
  half4 texel_42 = read_texel_half(w_ptr, 17, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_42;
  half4 texel_43 = read_texel_half(w_ptr, 26, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_43;
  half4 texel_44 = read_texel_half(w_ptr, 35, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_44;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  half4 texel_45 = read_texel_half(x_ptr,
      (((((convert_int(get_group_id(0))) % 3) * 4) + ((convert_int(get_local_id(0))) * 2)) - 1),
      ((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) - 1),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_45, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_46 = read_texel_half(w_ptr, 36, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_46;
  half4 texel_47 = read_texel_half(w_ptr, 45, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_47;
  half4 texel_48 = read_texel_half(w_ptr, 54, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_48;
  half4 texel_49 = read_texel_half(w_ptr, 63, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_49;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  half4 texel_50 = read_texel_half(x_ptr,
      (((((convert_int(get_group_id(0))) % 3) * 4) + ((convert_int(get_local_id(0))) * 2)) + 1),
      ((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) - 1),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_50, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_51 = read_texel_half(w_ptr, 37, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_51;
  half4 texel_52 = read_texel_half(w_ptr, 46, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_52;
  half4 texel_53 = read_texel_half(w_ptr, 55, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_53;
  half4 texel_54 = read_texel_half(w_ptr, 64, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_54;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  half4 texel_55 = read_texel_half(x_ptr,
      select(-1, (((((convert_int(get_group_id(0))) % 3) * 4) + ((convert_int(get_local_id(0))) * 2)) + 3),
      (convert_int((((((convert_int(get_group_id(0))) % 3) * 2) + (convert_int(get_local_id(0)))) < 5)))),
      ((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) - 1),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_55, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_56 = read_texel_half(w_ptr, 38, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_56;
  half4 texel_57 = read_texel_half(w_ptr, 47, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_57;
  half4 texel_58 = read_texel_half(w_ptr, 56, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_58;
  half4 texel_59 = read_texel_half(w_ptr, 65, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_59;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  half4 texel_60 = read_texel_half(x_ptr,
      (((((convert_int(get_group_id(0))) % 3) * 4) + ((convert_int(get_local_id(0))) * 2)) - 1),
      (((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_60, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_61 = read_texel_half(w_ptr, 39, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_61;
  half4 texel_62 = read_texel_half(w_ptr, 48, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_62;
  half4 texel_63 = read_texel_half(w_ptr, 57, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_63;
  half4 texel_64 = read_texel_half(w_ptr, 66, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_64;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  half4 texel_65 = read_texel_half(x_ptr,
      (((((convert_int(get_group_id(0))) % 3) * 4) + ((convert_int(get_local_id(0))) * 2)) + 1),
      (((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_65, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_66 = read_texel_half(w_ptr, 40, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_66;
  half4 texel_67 = read_texel_half(w_ptr, 49, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_67;
  half4 texel_68 = read_texel_half(w_ptr, 58, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_68;
  half4 texel_69 = read_texel_half(w_ptr, 67, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_69;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  half4 texel_70 = read_texel_half(x_ptr,
      select(-1, (((((convert_int(get_group_id(0))) % 3) * 4) + ((convert_int(get_local_id(0))) * 2)) + 3),
      (convert_int((((((convert_int(get_group_id(0))) % 3) * 2) + (convert_int(get_local_id(0)))) < 5)))),
      (((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_70, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_71 = read_texel_half(w_ptr, 41, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_71;
  half4 texel_72 = read_texel_half(w_ptr, 50, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_72;
  half4 texel_73 = read_texel_half(w_ptr, 59, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_73;
  half4 texel_74 = read_texel_half(w_ptr, 68, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_74;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  half4 texel_75 = read_texel_half(x_ptr,
      select(-1, (((((convert_int(get_group_id(0))) % 3) * 4) + ((convert_int(get_local_id(0))) * 2)) - 1),
      (convert_int(((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) < 5)))),
      ((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) + 1),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_75, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_76 = read_texel_half(w_ptr, 42, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_76;
  half4 texel_77 = read_texel_half(w_ptr, 51, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_77;
  half4 texel_78 = read_texel_half(w_ptr, 60, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_78;
  half4 texel_79 = read_texel_half(w_ptr, 69, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_79;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  half4 texel_80 = read_texel_half(x_ptr,
      select(-1, (((((convert_int(get_group_id(0))) % 3) * 4) + ((convert_int(get_local_id(0))) * 2)) + 1),
      (convert_int(((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) < 5)))),
      ((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) + 1),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_80, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_81 = read_texel_half(w_ptr, 43, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_81;
  half4 texel_82 = read_texel_half(w_ptr, 52, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_82;
  half4 texel_83 = read_texel_half(w_ptr, 61, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_83;
  half4 texel_84 = read_texel_half(w_ptr, 70, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_84;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  half4 texel_85 = read_texel_half(x_ptr,
      select(-1, (((((convert_int(get_group_id(0))) % 3) * 4) + ((convert_int(get_local_id(0))) * 2)) + 3),
      (convert_int((((bool)((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) < 5)) &&
      ((bool)(((((convert_int(get_group_id(0))) % 3) * 2) + (convert_int(get_local_id(0)))) < 5)))))),
      ((((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) % 6) + 1),
      (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3));
  vstore4(texel_85, 0, padded_reindex_global_pad_local_ptr + 0);
  half4 texel_86 = read_texel_half(w_ptr, 44, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_86;
  half4 texel_87 = read_texel_half(w_ptr, 53, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_87;
  half4 texel_88 = read_texel_half(w_ptr, 62, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_88;
  half4 texel_89 = read_texel_half(w_ptr, 71, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_89;
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0],
      padded_reindex_global_pad_local_ptr[0], padded_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1],
      padded_reindex_global_pad_local_ptr[1], padded_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2],
      padded_reindex_global_pad_local_ptr[2], padded_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3],
      padded_reindex_global_pad_local_ptr[3], padded_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  if (((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1)))) < (size * 6)) {
    channels_ptr[0] = ((half4)((half)0.000000e+00f, (half)0.000000e+00f, (half)0.000000e+00f, (half)0.000000e+00f));
    results_ptr[0] = (convert_half(tir_conv_max_float(conv_local_pad_ptr[0], 0.000000e+00f)));
    results_ptr[1] = (convert_half(tir_conv_max_float(conv_local_pad_ptr[1], 0.000000e+00f)));
    results_ptr[2] = (convert_half(tir_conv_max_float(conv_local_pad_ptr[2], 0.000000e+00f)));
    results_ptr[3] = (convert_half(tir_conv_max_float(conv_local_pad_ptr[3], 0.000000e+00f)));
    channels_ptr[0] = vload4(0, results_ptr + 0);
    half4 texel_90 = channels_ptr[0];
    write_imageh(y_ptr, (int4)((((((convert_int(get_group_id(0))) % 3) * 8) + ((convert_int(get_local_id(0))) * 4)) +
        (convert_int(get_local_id(2)))), (((((convert_int(get_group_id(0))) / 3) * 8) + (convert_int(get_local_id(1))))
        % 6), (((((convert_int(get_group_id(0))) / 3) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3), 0),
        as_half4(texel_90));
  }
}

