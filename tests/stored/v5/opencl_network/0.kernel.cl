// Function: conv2d_0_kernel
__kernel void conv2d_0_kernel(__global float* restrict x_0_ptr,
    __write_only image2d_array_t x_0_global_global_texture_ptr, int size);
__kernel void conv2d_0_kernel_1(image2d_array_t w_ptr, image2d_array_t x_0_global_global_texture_ptr,
    __write_only image2d_array_t y_ptr, int size);
__kernel void conv2d_0_kernel(__global float* restrict x_0_ptr,
    __write_only image2d_array_t x_0_global_global_texture_ptr, int size) {
  const sampler_t image_sampler = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
  float channels_ptr[4];
  if ((((convert_int(get_group_id(0))) * 128) + (convert_int(get_local_id(0)))) < (size * 72)) {
    vstore4(((float4)(0.000000e+00f, 0.000000e+00f, 0.000000e+00f, 0.000000e+00f)), 0, channels_ptr + 0);
    channels_ptr[0] = x_0_ptr[((((((convert_int(get_group_id(0))) * 32) + ((convert_int(get_local_id(0))) >> 2)) / 9) *
        144) + ((((convert_int(get_group_id(0))) * 128) + (convert_int(get_local_id(0)))) % 36))];
    channels_ptr[1] = x_0_ptr[(((((((convert_int(get_group_id(0))) * 32) + ((convert_int(get_local_id(0))) >> 2)) / 9) *
        144) + ((((convert_int(get_group_id(0))) * 128) + (convert_int(get_local_id(0)))) % 36)) + 36)];
    channels_ptr[2] = x_0_ptr[(((((((convert_int(get_group_id(0))) * 32) + ((convert_int(get_local_id(0))) >> 2)) / 9) *
        144) + ((((convert_int(get_group_id(0))) * 128) + (convert_int(get_local_id(0)))) % 36)) + 72)];
    channels_ptr[3] = x_0_ptr[(((((((convert_int(get_group_id(0))) * 32) + ((convert_int(get_local_id(0))) >> 2)) / 9) *
        144) + ((((convert_int(get_group_id(0))) * 128) + (convert_int(get_local_id(0)))) % 36)) + 108)];
    float4 texel = vload4(0, channels_ptr + 0);
    write_imagef(x_0_global_global_texture_ptr,
        (int4)(((((convert_int(get_group_id(0))) * 128) + (convert_int(get_local_id(0)))) % 6),
        (((((convert_int(get_group_id(0))) * 64) + ((convert_int(get_local_id(0))) >> 1)) % 18) / 3),
        ((((convert_int(get_group_id(0))) * 32) + ((convert_int(get_local_id(0))) >> 2)) / 9), 0), as_float4(texel));
  }
}

// Function: conv2d_0_kernel_1
#define read_texel_half(image, x, y, z) read_imageh(image, image_sampler, (int4)(x, y, z, 0))
#define read_texel_float(image, x, y, z) read_imagef(image, image_sampler, (int4)(x, y, z, 0))
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#elif defined(cl_amd_fp16)
#pragma OPENCL EXTENSION cl_amd_fp16 : enable
#else
#error "Half precision floating point not supported by OpenCL implementation on your device." 
#endif

__kernel void conv2d_0_kernel(__global float* restrict x_0_ptr,
    __write_only image2d_array_t x_0_global_global_texture_ptr, int size);
__kernel void conv2d_0_kernel_1(image2d_array_t w_ptr, image2d_array_t x_0_global_global_texture_ptr,
    __write_only image2d_array_t y_ptr, int size);
__kernel void conv2d_0_kernel_1(image2d_array_t w_ptr, image2d_array_t x_0_global_global_texture_ptr,
    __write_only image2d_array_t y_ptr, int size) {
  const sampler_t image_sampler = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
  float conv_local_pad_ptr[4];
  float channels_ptr[4];
  half prologue_reindex_global_pad_local_ptr[4];
  half4 w_reindex_global_local_ptr[4];
  half4 channels_ptr_1[1];
  half results_ptr[4];
  vstore4(((float4)(0.000000e+00f, 0.000000e+00f, 0.000000e+00f, 0.000000e+00f)), 0, conv_local_pad_ptr + 0);
  float4 texel = read_texel_float(x_0_global_global_texture_ptr,
      ((((convert_int(get_group_id(0))) & 1) * 4) + (convert_int(get_local_id(0)))),
      (((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1)))) % 6),
      ((((((convert_int(get_group_id(0))) >> 1) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3) * 2));
  vstore4(texel, 0, channels_ptr + 0);
  half condval;
  if (((bool)(((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1)))) < (size * 6))) &&
      ((bool)(((((convert_int(get_group_id(0))) & 1) * 2) + ((convert_int(get_local_id(0))) >> 1)) < 3))) {
    condval = /*as written*/((convert_half(channels_ptr[0])));
  } else {
    condval = (half)0.000000e+00f;
  }
  prologue_reindex_global_pad_local_ptr[0] = condval;
  half condval_1;
  if (((bool)(((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1)))) < (size * 6))) &&
      ((bool)(((((convert_int(get_group_id(0))) & 1) * 2) + ((convert_int(get_local_id(0))) >> 1)) < 3))) {
    condval_1 = /*as written*/((convert_half(channels_ptr[1])));
  } else {
    condval_1 = (half)0.000000e+00f;
  }
  prologue_reindex_global_pad_local_ptr[1] = condval_1;
  half condval_2;
  if (((bool)(((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1)))) < (size * 6))) &&
      ((bool)(((((convert_int(get_group_id(0))) & 1) * 2) + ((convert_int(get_local_id(0))) >> 1)) < 3))) {
    condval_2 = /*as written*/((convert_half(channels_ptr[2])));
  } else {
    condval_2 = (half)0.000000e+00f;
  }
  prologue_reindex_global_pad_local_ptr[2] = condval_2;
  half condval_3;
  if (((bool)(((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1)))) < (size * 6))) &&
      ((bool)(((((convert_int(get_group_id(0))) & 1) * 2) + ((convert_int(get_local_id(0))) >> 1)) < 3))) {
    condval_3 = /*as written*/((convert_half(channels_ptr[3])));
  } else {
    condval_3 = (half)0.000000e+00f;
  }
  prologue_reindex_global_pad_local_ptr[3] = condval_3;
  half4 texel_1 = read_texel_half(w_ptr, 0, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_1;
  half4 texel_2 = read_texel_half(w_ptr, 1, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_2;
  half4 texel_3 = read_texel_half(w_ptr, 2, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_3;
  half4 texel_4 = read_texel_half(w_ptr, 3, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_4;
  vstore4((((convert_float4(((half4)(prologue_reindex_global_pad_local_ptr[0], prologue_reindex_global_pad_local_ptr[0],
      prologue_reindex_global_pad_local_ptr[0], prologue_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(prologue_reindex_global_pad_local_ptr[1], prologue_reindex_global_pad_local_ptr[1],
      prologue_reindex_global_pad_local_ptr[1], prologue_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(prologue_reindex_global_pad_local_ptr[2], prologue_reindex_global_pad_local_ptr[2],
      prologue_reindex_global_pad_local_ptr[2], prologue_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(prologue_reindex_global_pad_local_ptr[3], prologue_reindex_global_pad_local_ptr[3],
      prologue_reindex_global_pad_local_ptr[3], prologue_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  float4 texel_5 = read_texel_float(x_0_global_global_texture_ptr,
      ((((convert_int(get_group_id(0))) & 1) * 4) + (convert_int(get_local_id(0)))),
      (((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1)))) % 6),
      (((((((convert_int(get_group_id(0))) >> 1) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3) * 2) + 1));
  vstore4(texel_5, 0, channels_ptr + 0);
  half condval_4;
  if (((bool)(((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1)))) < (size * 6))) &&
      ((bool)(((((convert_int(get_group_id(0))) & 1) * 2) + ((convert_int(get_local_id(0))) >> 1)) < 3))) {
    condval_4 = /*as written*/((convert_half(channels_ptr[0])));
  } else {
    condval_4 = (half)0.000000e+00f;
  }
  prologue_reindex_global_pad_local_ptr[0] = condval_4;
  half condval_5;
  if (((bool)(((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1)))) < (size * 6))) &&
      ((bool)(((((convert_int(get_group_id(0))) & 1) * 2) + ((convert_int(get_local_id(0))) >> 1)) < 3))) {
    condval_5 = /*as written*/((convert_half(channels_ptr[1])));
  } else {
    condval_5 = (half)0.000000e+00f;
  }
  prologue_reindex_global_pad_local_ptr[1] = condval_5;
  half condval_6;
  if (((bool)(((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1)))) < (size * 6))) &&
      ((bool)(((((convert_int(get_group_id(0))) & 1) * 2) + ((convert_int(get_local_id(0))) >> 1)) < 3))) {
    condval_6 = /*as written*/((convert_half(channels_ptr[2])));
  } else {
    condval_6 = (half)0.000000e+00f;
  }
  prologue_reindex_global_pad_local_ptr[2] = condval_6;
  half condval_7;
  if (((bool)(((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1)))) < (size * 6))) &&
      ((bool)(((((convert_int(get_group_id(0))) & 1) * 2) + ((convert_int(get_local_id(0))) >> 1)) < 3))) {
    condval_7 = /*as written*/((convert_half(channels_ptr[3])));
  } else {
    condval_7 = (half)0.000000e+00f;
  }
  prologue_reindex_global_pad_local_ptr[3] = condval_7;
  half4 texel_6 = read_texel_half(w_ptr, 4, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[0] = texel_6;
  half4 texel_7 = read_texel_half(w_ptr, 5, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[1] = texel_7;
  half4 texel_8 = read_texel_half(w_ptr, 6, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[2] = texel_8;
  half4 texel_9 = read_texel_half(w_ptr, 7, (convert_int(get_local_id(2))), 0);
  w_reindex_global_local_ptr[3] = texel_9;
  vstore4((((convert_float4(((half4)(prologue_reindex_global_pad_local_ptr[0], prologue_reindex_global_pad_local_ptr[0],
      prologue_reindex_global_pad_local_ptr[0], prologue_reindex_global_pad_local_ptr[0])))) *
      (convert_float4(w_reindex_global_local_ptr[0]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(prologue_reindex_global_pad_local_ptr[1], prologue_reindex_global_pad_local_ptr[1],
      prologue_reindex_global_pad_local_ptr[1], prologue_reindex_global_pad_local_ptr[1])))) *
      (convert_float4(w_reindex_global_local_ptr[1]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(prologue_reindex_global_pad_local_ptr[2], prologue_reindex_global_pad_local_ptr[2],
      prologue_reindex_global_pad_local_ptr[2], prologue_reindex_global_pad_local_ptr[2])))) *
      (convert_float4(w_reindex_global_local_ptr[2]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  vstore4((((convert_float4(((half4)(prologue_reindex_global_pad_local_ptr[3], prologue_reindex_global_pad_local_ptr[3],
      prologue_reindex_global_pad_local_ptr[3], prologue_reindex_global_pad_local_ptr[3])))) *
      (convert_float4(w_reindex_global_local_ptr[3]))) + vload4(0, conv_local_pad_ptr + 0)), 0, conv_local_pad_ptr + 0);
  if (((bool)(((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1)))) < (size * 6))) &&
      ((bool)(((((convert_int(get_group_id(0))) & 1) * 2) + ((convert_int(get_local_id(0))) >> 1)) < 3))) {
    channels_ptr_1[0] = ((half4)((half)0.000000e+00f, (half)0.000000e+00f, (half)0.000000e+00f, (half)0.000000e+00f));
    results_ptr[0] = (convert_half(conv_local_pad_ptr[0]));
    results_ptr[1] = (convert_half(conv_local_pad_ptr[1]));
    results_ptr[2] = (convert_half(conv_local_pad_ptr[2]));
    results_ptr[3] = (convert_half(conv_local_pad_ptr[3]));
    channels_ptr_1[0] = vload4(0, results_ptr + 0);
    half4 texel_10 = channels_ptr_1[0];
    write_imageh(y_ptr, (int4)((((((convert_int(get_group_id(0))) & 1) * 8) + ((convert_int(get_local_id(0))) * 2)) +
        (convert_int(get_local_id(2)))), (((((convert_int(get_group_id(0))) >> 1) * 8) + (convert_int(get_local_id(1))))
        % 6), (((((convert_int(get_group_id(0))) >> 1) * 4) + ((convert_int(get_local_id(1))) >> 1)) / 3), 0),
        as_half4(texel_10));
  }
}

