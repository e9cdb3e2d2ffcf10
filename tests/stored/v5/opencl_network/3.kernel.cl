// Function: conv2d_conv2d_conv2d_10_kernel
#define read_texel_half(image, x, y, z) read_imageh(image, image_sampler, (int4)(x, y, z, 0))
#define read_texel_float(image, x, y, z) read_imagef(image, image_sampler, (int4)(x, y, z, 0))
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#elif defined(cl_amd_fp16)
#pragma OPENCL EXTENSION cl_amd_fp16 : enable
#else
#error "Half precision floating point not supported by OpenCL implementation on your device." 
#endif

__kernel void conv2d_conv2d_conv2d_10_kernel(image2d_array_t w_of_0_ptr, image2d_array_t w_of_1_ptr,
    image2d_array_t w_of_2_ptr, image2d_array_t x_of_0_ptr, __write_only image2d_array_t y_of_2_ptr, int size);
__kernel void conv2d_conv2d_conv2d_10_kernel(image2d_array_t w_of_0_ptr, image2d_array_t w_of_1_ptr,
    image2d_array_t w_of_2_ptr, image2d_array_t x_of_0_ptr, __write_only image2d_array_t y_of_2_ptr, int size) {
  const sampler_t image_sampler = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
  __local half tiles_ptr[6792];
  half channels_ptr[4];
  half channels_ptr_1[4];
  half zeros_ptr[4];
  float accumulators_ptr[4];
  half channels_ptr_2[4];
  half channels_ptr_3[4];
  half channels_ptr_4[4];
  half filters_ptr[16];
  half pixels_ptr[4];
  half results_ptr[4];
  half results_ptr_1[4];
  half channels_ptr_5[4];
  float depthwise_ptr[4];
  float taps_ptr[36];
  half raw_ptr[12];
  float window_ptr[12];
  half raw_taps_ptr[4];
  half results_ptr_2[4];
  half results_ptr_3[4];
  float accumulators_ptr_1[4];
  half filters_ptr_1[16];
  half pixels_ptr_1[4];
  half4 channels_ptr_6[1];
  half results_ptr_4[4];
  if ((convert_int(get_local_id(1))) < 1) {
    half4 texel = read_texel_half(w_of_0_ptr,
        ((((((convert_int(get_local_id(0))) & 15) >> 1) * 25) + ((convert_int(get_local_id(1))) * 4)) +
        ((convert_int(get_local_id(0))) >> 4)), ((convert_int(get_local_id(0))) & 1), 0);
    vstore4(texel, 0, channels_ptr + 0);
    channels_ptr[0] = channels_ptr[0];
    channels_ptr[1] = channels_ptr[1];
    channels_ptr[2] = channels_ptr[2];
    channels_ptr[3] = channels_ptr[3];
    vstore4(vload4(0, channels_ptr + 0), 0,
        tiles_ptr + ((((convert_int(get_local_id(1))) * 256) + ((convert_int(get_local_id(0))) * 4)) + 5120));
  }
  half4 texel_1 = read_texel_half(x_of_0_ptr,
      select(-1, (((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) + ((convert_int(get_local_id(0))) & 7)) - 4),
      (convert_int((((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1))) - 1)))))
      < /*as written*/((uint)6))) &&
      ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
      /*as written*/((uint)6))))) && ((bool)(((((convert_int(get_local_id(0))) & 7) >> 1) +
      ((((convert_int(get_local_id(0))) >> 3) + 5) % 6)) < 8)))))),
      ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6) - 2),
      ((((((((convert_int(get_local_id(1))) * 6) + ((convert_int(get_local_id(0))) >> 3)) - 7) + 36) / 36) - 1) +
      (convert_int(get_group_id(0)))));
  vstore4(texel_1, 0, channels_ptr_1 + 0);
  channels_ptr_1[0] = channels_ptr_1[0];
  channels_ptr_1[1] = channels_ptr_1[1];
  channels_ptr_1[2] = channels_ptr_1[2];
  channels_ptr_1[3] = channels_ptr_1[3];
  vstore4(vload4(0, channels_ptr_1 + 0), 0,
      tiles_ptr + ((((convert_int(get_local_id(1))) * 320) + (((convert_int(get_local_id(0))) >> 3) * 40)) +
      (((convert_int(get_local_id(0))) & 7) * 4)));
  half4 texel_2 = read_texel_half(x_of_0_ptr,
      select(-1, (((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) + ((convert_int(get_local_id(0))) & 7)) - 4),
      (convert_int((((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1))) + 1)))))
      < /*as written*/((uint)6))) &&
      ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
      /*as written*/((uint)6))))) && ((bool)(((((convert_int(get_local_id(0))) & 7) >> 1) +
      ((((convert_int(get_local_id(0))) >> 3) + 5) % 6)) < 8)))))),
      (((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 2) % 6) - 2),
      (convert_int(get_group_id(0))));
  vstore4(texel_2, 0, channels_ptr_1 + 0);
  channels_ptr_1[0] = channels_ptr_1[0];
  channels_ptr_1[1] = channels_ptr_1[1];
  channels_ptr_1[2] = channels_ptr_1[2];
  channels_ptr_1[3] = channels_ptr_1[3];
  vstore4(vload4(0, channels_ptr_1 + 0), 0,
      tiles_ptr + (((((convert_int(get_local_id(1))) * 320) + (((convert_int(get_local_id(0))) >> 3) * 40)) +
      (((convert_int(get_local_id(0))) & 7) * 4)) + 640));
  half4 texel_3 = read_texel_half(x_of_0_ptr,
      select(-1, (((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) + ((convert_int(get_local_id(0))) & 7)) - 4),
      (convert_int((((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1))) + 3)))))
      < /*as written*/((uint)6))) &&
      ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
      /*as written*/((uint)6))))) && ((bool)(((((convert_int(get_local_id(0))) & 7) >> 1) +
      ((((convert_int(get_local_id(0))) >> 3) + 5) % 6)) < 8)))))),
      (((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 4) % 6) - 2),
      (convert_int(get_group_id(0))));
  vstore4(texel_3, 0, channels_ptr_1 + 0);
  channels_ptr_1[0] = channels_ptr_1[0];
  channels_ptr_1[1] = channels_ptr_1[1];
  channels_ptr_1[2] = channels_ptr_1[2];
  channels_ptr_1[3] = channels_ptr_1[3];
  vstore4(vload4(0, channels_ptr_1 + 0), 0,
      tiles_ptr + (((((convert_int(get_local_id(1))) * 320) + (((convert_int(get_local_id(0))) >> 3) * 40)) +
      (((convert_int(get_local_id(0))) & 7) * 4)) + 1280));
  half4 texel_4 = read_texel_half(x_of_0_ptr,
      select(-1, (((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) + ((convert_int(get_local_id(0))) & 7)) - 4),
      (convert_int((((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1))) + 5)))))
      < /*as written*/((uint)6))) &&
      ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
      /*as written*/((uint)6))))) && ((bool)(((((convert_int(get_local_id(0))) & 7) >> 1) +
      ((((convert_int(get_local_id(0))) >> 3) + 5) % 6)) < 8)))))),
      ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6) - 2),
      ((((((convert_int(get_local_id(1))) * 6) + ((convert_int(get_local_id(0))) >> 3)) + 29) / 36) +
      (convert_int(get_group_id(0)))));
  vstore4(texel_4, 0, channels_ptr_1 + 0);
  channels_ptr_1[0] = channels_ptr_1[0];
  channels_ptr_1[1] = channels_ptr_1[1];
  channels_ptr_1[2] = channels_ptr_1[2];
  channels_ptr_1[3] = channels_ptr_1[3];
  vstore4(vload4(0, channels_ptr_1 + 0), 0,
      tiles_ptr + (((((convert_int(get_local_id(1))) * 320) + (((convert_int(get_local_id(0))) >> 3) * 40)) +
      (((convert_int(get_local_id(0))) & 7) * 4)) + 1920));
  zeros_ptr[0] = (half)0.000000e+00f;
  zeros_ptr[1] = (half)0.000000e+00f;
  zeros_ptr[2] = (half)0.000000e+00f;
  zeros_ptr[3] = (half)0.000000e+00f;
  if ((((convert_int(get_local_id(1))) * 8) + ((convert_int(get_local_id(0))) >> 3)) < 7) {
    vstore4(vload4(0, zeros_ptr + 0), 0, tiles_ptr +
        ((((convert_int(get_local_id(1))) * 256) + ((convert_int(get_local_id(0))) * 4)) + 6504));
  }
  accumulators_ptr[0] = 0.000000e+00f;
  accumulators_ptr[1] = 0.000000e+00f;
  accumulators_ptr[2] = 0.000000e+00f;
  accumulators_ptr[3] = 0.000000e+00f;
  for (int i = 0; i < 7; ++i) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < 6) {
      if ((convert_int(get_local_id(1))) < 1) {
        half4 texel_5 = read_texel_half(w_of_0_ptr,
            select(-1, ((((((convert_int(get_local_id(0))) & 15) >> 1) * 25) +
            ((((((i * 32) + ((convert_int(get_local_id(1))) * 32)) + ((convert_int(get_local_id(0))) >> 1)) + 32) / 40)
            * 5)) + (((((i * 4) + ((convert_int(get_local_id(1))) * 4)) + ((convert_int(get_local_id(0))) >> 4)) + 4) %
            5)), (convert_int(((((i * 4) + ((convert_int(get_local_id(1))) * 4)) +
            ((convert_int(get_local_id(0))) >> 4)) < 21)))), ((convert_int(get_local_id(0))) & 1), 0);
        vstore4(texel_5, 0, channels_ptr_2 + 0);
        channels_ptr_2[0] = channels_ptr_2[0];
        channels_ptr_2[1] = channels_ptr_2[1];
        channels_ptr_2[2] = channels_ptr_2[2];
        channels_ptr_2[3] = channels_ptr_2[3];
        vstore4(vload4(0, channels_ptr_2 + 0), 0,
            tiles_ptr + (((((convert_int(get_local_id(1))) * 256) + (((i + 1) & 1) * 256)) +
            ((convert_int(get_local_id(0))) * 4)) + 5120));
      }
    }
    if (i < 6) {
      half4 texel_6 = read_texel_half(x_of_0_ptr,
          ((((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) +
          (((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5) * 2)) +
          ((convert_int(get_local_id(0))) & 1)) - 4),
          ((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 32) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)) - 2),
          ((((((((convert_int(get_local_id(1))) * 6) + ((convert_int(get_local_id(0))) >> 3)) - 7) + 36) / 36) - 1) +
          (convert_int(get_group_id(0)))));
      vstore4(texel_6, 0, channels_ptr_3 + 0);
      half condval;
      if
          (((bool)(((bool)(((bool)(((bool)(((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1)))
          - 1))))) < /*as written*/((uint)6))) &&
          ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
          /*as written*/((uint)6))))) && ((bool)(((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) < 21)))) &&
          ((bool)(2 <= (((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 32) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)))))) &&
          ((bool)((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 32) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)) < 8)))) &&
          ((bool)(2 <= (((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)))))) &&
          ((bool)((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)) < 8))) {
        condval = channels_ptr_3[0];
      } else {
        condval = (half)0.000000e+00f;
      }
      tiles_ptr[((((((i + 1) & 1) * 2560) + ((convert_int(get_local_id(1))) * 320)) +
          (((convert_int(get_local_id(0))) >> 3) * 40)) + (((convert_int(get_local_id(0))) & 7) * 4))] = condval;
      half4 texel_7 = read_texel_half(x_of_0_ptr,
          ((((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) +
          (((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5) * 2)) +
          ((convert_int(get_local_id(0))) & 1)) - 4),
          ((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 33) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)) - 2),
          ((((((((convert_int(get_local_id(1))) * 6) + ((convert_int(get_local_id(0))) >> 3)) - 7) + 36) / 36) - 1) +
          (convert_int(get_group_id(0)))));
      vstore4(texel_7, 0, channels_ptr_3 + 0);
      half condval_1;
      if
          (((bool)(((bool)(((bool)(((bool)(((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1)))
          - 1))))) < /*as written*/((uint)6))) &&
          ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
          /*as written*/((uint)6))))) && ((bool)(((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) < 21)))) &&
          ((bool)(2 <= (((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 33) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)))))) &&
          ((bool)((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 33) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)) < 8)))) &&
          ((bool)(2 <= (((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)))))) &&
          ((bool)((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)) < 8))) {
        condval_1 = channels_ptr_3[1];
      } else {
        condval_1 = (half)0.000000e+00f;
      }
      tiles_ptr[(((((((i + 1) & 1) * 2560) + ((convert_int(get_local_id(1))) * 320)) +
          (((convert_int(get_local_id(0))) >> 3) * 40)) + (((convert_int(get_local_id(0))) & 7) * 4)) + 1)] = condval_1;
      half4 texel_8 = read_texel_half(x_of_0_ptr,
          ((((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) +
          (((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5) * 2)) +
          ((convert_int(get_local_id(0))) & 1)) - 4),
          ((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 34) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)) - 2),
          ((((((((convert_int(get_local_id(1))) * 6) + ((convert_int(get_local_id(0))) >> 3)) - 7) + 36) / 36) - 1) +
          (convert_int(get_group_id(0)))));
      vstore4(texel_8, 0, channels_ptr_3 + 0);
      half condval_2;
      if
          (((bool)(((bool)(((bool)(((bool)(((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1)))
          - 1))))) < /*as written*/((uint)6))) &&
          ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
          /*as written*/((uint)6))))) && ((bool)(((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) < 21)))) &&
          ((bool)(2 <= (((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 34) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)))))) &&
          ((bool)((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 34) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)) < 8)))) &&
          ((bool)(2 <= (((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)))))) &&
          ((bool)((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)) < 8))) {
        condval_2 = channels_ptr_3[2];
      } else {
        condval_2 = (half)0.000000e+00f;
      }
      tiles_ptr[(((((((i + 1) & 1) * 2560) + ((convert_int(get_local_id(1))) * 320)) +
          (((convert_int(get_local_id(0))) >> 3) * 40)) + (((convert_int(get_local_id(0))) & 7) * 4)) + 2)] = condval_2;
      half4 texel_9 = read_texel_half(x_of_0_ptr,
          ((((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) +
          (((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5) * 2)) +
          ((convert_int(get_local_id(0))) & 1)) - 4),
          ((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 35) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)) - 2),
          ((((((((convert_int(get_local_id(1))) * 6) + ((convert_int(get_local_id(0))) >> 3)) - 7) + 36) / 36) - 1) +
          (convert_int(get_group_id(0)))));
      vstore4(texel_9, 0, channels_ptr_3 + 0);
      half condval_3;
      if
          (((bool)(((bool)(((bool)(((bool)(((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1)))
          - 1))))) < /*as written*/((uint)6))) &&
          ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
          /*as written*/((uint)6))))) && ((bool)(((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) < 21)))) &&
          ((bool)(2 <= (((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 35) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)))))) &&
          ((bool)((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 35) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)) < 8)))) &&
          ((bool)(2 <= (((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)))))) &&
          ((bool)((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)) < 8))) {
        condval_3 = channels_ptr_3[3];
      } else {
        condval_3 = (half)0.000000e+00f;
      }
      tiles_ptr[(((((((i + 1) & 1) * 2560) + ((convert_int(get_local_id(1))) * 320)) +
          (((convert_int(get_local_id(0))) >> 3) * 40)) + (((convert_int(get_local_id(0))) & 7) * 4)) + 3)] = condval_3;
      half4 texel_10 = read_texel_half(x_of_0_ptr,
          ((((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) +
          (((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5) * 2)) +
          ((convert_int(get_local_id(0))) & 1)) - 4),
          ((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 32) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 2) % 6)) - 2),
          (convert_int(get_group_id(0))));
      vstore4(texel_10, 0, channels_ptr_3 + 0);
      half condval_4;
      if
          (((bool)(((bool)(((bool)(((bool)(((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1)))
          + 1))))) < /*as written*/((uint)6))) &&
          ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
          /*as written*/((uint)6))))) && ((bool)(((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) < 21)))) &&
          ((bool)(2 <= (((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 32) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 2) % 6)))))) &&
          ((bool)((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 32) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 2) % 6)) < 8)))) &&
          ((bool)(2 <= (((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)))))) &&
          ((bool)((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)) < 8))) {
        condval_4 = channels_ptr_3[0];
      } else {
        condval_4 = (half)0.000000e+00f;
      }
      tiles_ptr[(((((((i + 1) & 1) * 2560) + ((convert_int(get_local_id(1))) * 320)) +
          (((convert_int(get_local_id(0))) >> 3) * 40)) + (((convert_int(get_local_id(0))) & 7) * 4)) + 640)] =
          condval_4;
      half4 texel_11 = read_texel_half(x_of_0_ptr,
          ((((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) +
          (((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5) * 2)) +
          ((convert_int(get_local_id(0))) & 1)) - 4),
          ((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 33) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 2) % 6)) - 2),
          (convert_int(get_group_id(0))));
      vstore4(texel_11, 0, channels_ptr_3 + 0);
      half condval_5;
      if
          (((bool)(((bool)(((bool)(((bool)(((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1)))
          + 1))))) < /*as written*/((uint)6))) &&
          ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
          /*as written*/((uint)6))))) && ((bool)(((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) < 21)))) &&
          ((bool)(2 <= (((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 33) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 2) % 6)))))) &&
          ((bool)((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 33) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 2) % 6)) < 8)))) &&
          ((bool)(2 <= (((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)))))) &&
          ((bool)((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)) < 8))) {
        condval_5 = channels_ptr_3[1];
      } else {
        condval_5 = (half)0.000000e+00f;
      }
      tiles_ptr[(((((((i + 1) & 1) * 2560) + ((convert_int(get_local_id(1))) * 320)) +
          (((convert_int(get_local_id(0))) >> 3) * 40)) + (((convert_int(get_local_id(0))) & 7) * 4)) + 641)] =
          condval_5;
      half4 texel_12 = read_texel_half(x_of_0_ptr,
          ((((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) +
          (((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5) * 2)) +
          ((convert_int(get_local_id(0))) & 1)) - 4),
          ((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 34) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 2) % 6)) - 2),
          (convert_int(get_group_id(0))));
      vstore4(texel_12, 0, channels_ptr_3 + 0);
      half condval_6;
      if
          (((bool)(((bool)(((bool)(((bool)(((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1)))
          + 1))))) < /*as written*/((uint)6))) &&
          ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
          /*as written*/((uint)6))))) && ((bool)(((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) < 21)))) &&
          ((bool)(2 <= (((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 34) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 2) % 6)))))) &&
          ((bool)((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 34) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 2) % 6)) < 8)))) &&
          ((bool)(2 <= (((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)))))) &&
          ((bool)((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)) < 8))) {
        condval_6 = channels_ptr_3[2];
      } else {
        condval_6 = (half)0.000000e+00f;
      }
      tiles_ptr[(((((((i + 1) & 1) * 2560) + ((convert_int(get_local_id(1))) * 320)) +
          (((convert_int(get_local_id(0))) >> 3) * 40)) + (((convert_int(get_local_id(0))) & 7) * 4)) + 642)] =
          condval_6;
      half4 texel_13 = read_texel_half(x_of_0_ptr,
          ((((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) +
          (((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5) * 2)) +
          ((convert_int(get_local_id(0))) & 1)) - 4),
          ((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 35) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 2) % 6)) - 2),
          (convert_int(get_group_id(0))));
      vstore4(texel_13, 0, channels_ptr_3 + 0);
      half condval_7;
      if
          (((bool)(((bool)(((bool)(((bool)(((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1)))
          + 1))))) < /*as written*/((uint)6))) &&
          ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
          /*as written*/((uint)6))))) && ((bool)(((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) < 21)))) &&
          ((bool)(2 <= (((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 35) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 2) % 6)))))) &&
          ((bool)((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 35) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 2) % 6)) < 8)))) &&
          ((bool)(2 <= (((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)))))) &&
          ((bool)((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)) < 8))) {
        condval_7 = channels_ptr_3[3];
      } else {
        condval_7 = (half)0.000000e+00f;
      }
      tiles_ptr[(((((((i + 1) & 1) * 2560) + ((convert_int(get_local_id(1))) * 320)) +
          (((convert_int(get_local_id(0))) >> 3) * 40)) + (((convert_int(get_local_id(0))) & 7) * 4)) + 643)] =
          condval_7;
      half4 texel_14 = read_texel_half(x_of_0_ptr,
          ((((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) +
          (((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5) * 2)) +
          ((convert_int(get_local_id(0))) & 1)) - 4),
          ((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 32) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 4) % 6)) - 2),
          (convert_int(get_group_id(0))));
      vstore4(texel_14, 0, channels_ptr_3 + 0);
      half condval_8;
      if
          (((bool)(((bool)(((bool)(((bool)(((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1)))
          + 3))))) < /*as written*/((uint)6))) &&
          ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
          /*as written*/((uint)6))))) && ((bool)(((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) < 21)))) &&
          ((bool)(2 <= (((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 32) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 4) % 6)))))) &&
          ((bool)((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 32) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 4) % 6)) < 8)))) &&
          ((bool)(2 <= (((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)))))) &&
          ((bool)((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)) < 8))) {
        condval_8 = channels_ptr_3[0];
      } else {
        condval_8 = (half)0.000000e+00f;
      }
      tiles_ptr[(((((((i + 1) & 1) * 2560) + ((convert_int(get_local_id(1))) * 320)) +
          (((convert_int(get_local_id(0))) >> 3) * 40)) + (((convert_int(get_local_id(0))) & 7) * 4)) + 1280)] =
          condval_8;
      half4 texel_15 = read_texel_half(x_of_0_ptr,
          ((((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) +
          (((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5) * 2)) +
          ((convert_int(get_local_id(0))) & 1)) - 4),
          ((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 33) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 4) % 6)) - 2),
          (convert_int(get_group_id(0))));
      vstore4(texel_15, 0, channels_ptr_3 + 0);
      half condval_9;
      if
          (((bool)(((bool)(((bool)(((bool)(((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1)))
          + 3))))) < /*as written*/((uint)6))) &&
          ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
          /*as written*/((uint)6))))) && ((bool)(((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) < 21)))) &&
          ((bool)(2 <= (((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 33) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 4) % 6)))))) &&
          ((bool)((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 33) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 4) % 6)) < 8)))) &&
          ((bool)(2 <= (((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)))))) &&
          ((bool)((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)) < 8))) {
        condval_9 = channels_ptr_3[1];
      } else {
        condval_9 = (half)0.000000e+00f;
      }
      tiles_ptr[(((((((i + 1) & 1) * 2560) + ((convert_int(get_local_id(1))) * 320)) +
          (((convert_int(get_local_id(0))) >> 3) * 40)) + (((convert_int(get_local_id(0))) & 7) * 4)) + 1281)] =
          condval_9;
      half4 texel_16 = read_texel_half(x_of_0_ptr,
          ((((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) +
          (((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5) * 2)) +
          ((convert_int(get_local_id(0))) & 1)) - 4),
          ((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 34) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 4) % 6)) - 2),
          (convert_int(get_group_id(0))));
      vstore4(texel_16, 0, channels_ptr_3 + 0);
      half condval_10;
      if
          (((bool)(((bool)(((bool)(((bool)(((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1)))
          + 3))))) < /*as written*/((uint)6))) &&
          ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
          /*as written*/((uint)6))))) && ((bool)(((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) < 21)))) &&
          ((bool)(2 <= (((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 34) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 4) % 6)))))) &&
          ((bool)((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 34) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 4) % 6)) < 8)))) &&
          ((bool)(2 <= (((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)))))) &&
          ((bool)((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)) < 8))) {
        condval_10 = channels_ptr_3[2];
      } else {
        condval_10 = (half)0.000000e+00f;
      }
      tiles_ptr[(((((((i + 1) & 1) * 2560) + ((convert_int(get_local_id(1))) * 320)) +
          (((convert_int(get_local_id(0))) >> 3) * 40)) + (((convert_int(get_local_id(0))) & 7) * 4)) + 1282)] =
          condval_10;
      half4 texel_17 = read_texel_half(x_of_0_ptr,
          ((((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) +
          (((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5) * 2)) +
          ((convert_int(get_local_id(0))) & 1)) - 4),
          ((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 35) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 4) % 6)) - 2),
          (convert_int(get_group_id(0))));
      vstore4(texel_17, 0, channels_ptr_3 + 0);
      half condval_11;
      if
          (((bool)(((bool)(((bool)(((bool)(((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1)))
          + 3))))) < /*as written*/((uint)6))) &&
          ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
          /*as written*/((uint)6))))) && ((bool)(((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) < 21)))) &&
          ((bool)(2 <= (((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 35) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 4) % 6)))))) &&
          ((bool)((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 35) / 40) +
          ((((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) + 4) % 6)) < 8)))) &&
          ((bool)(2 <= (((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)))))) &&
          ((bool)((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)) < 8))) {
        condval_11 = channels_ptr_3[3];
      } else {
        condval_11 = (half)0.000000e+00f;
      }
      tiles_ptr[(((((((i + 1) & 1) * 2560) + ((convert_int(get_local_id(1))) * 320)) +
          (((convert_int(get_local_id(0))) >> 3) * 40)) + (((convert_int(get_local_id(0))) & 7) * 4)) + 1283)] =
          condval_11;
      half4 texel_18 = read_texel_half(x_of_0_ptr,
          ((((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) +
          (((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5) * 2)) +
          ((convert_int(get_local_id(0))) & 1)) - 4),
          ((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 32) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)) - 2),
          ((((((convert_int(get_local_id(1))) * 6) + ((convert_int(get_local_id(0))) >> 3)) + 29) / 36) +
          (convert_int(get_group_id(0)))));
      vstore4(texel_18, 0, channels_ptr_3 + 0);
      half condval_12;
      if
          (((bool)(((bool)(((bool)(((bool)(((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1)))
          + 5))))) < /*as written*/((uint)6))) &&
          ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
          /*as written*/((uint)6))))) && ((bool)(((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) < 21)))) &&
          ((bool)(2 <= (((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 32) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)))))) &&
          ((bool)((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 32) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)) < 8)))) &&
          ((bool)(2 <= (((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)))))) &&
          ((bool)((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)) < 8))) {
        condval_12 = channels_ptr_3[0];
      } else {
        condval_12 = (half)0.000000e+00f;
      }
      tiles_ptr[(((((((i + 1) & 1) * 2560) + ((convert_int(get_local_id(1))) * 320)) +
          (((convert_int(get_local_id(0))) >> 3) * 40)) + (((convert_int(get_local_id(0))) & 7) * 4)) + 1920)] =
          condval_12;
      half4 texel_19 = read_texel_half(x_of_0_ptr,
          ((((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) +
          (((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5) * 2)) +
          ((convert_int(get_local_id(0))) & 1)) - 4),
          ((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 33) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)) - 2),
          ((((((convert_int(get_local_id(1))) * 6) + ((convert_int(get_local_id(0))) >> 3)) + 29) / 36) +
          (convert_int(get_group_id(0)))));
      vstore4(texel_19, 0, channels_ptr_3 + 0);
      half condval_13;
      if
          (((bool)(((bool)(((bool)(((bool)(((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1)))
          + 5))))) < /*as written*/((uint)6))) &&
          ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
          /*as written*/((uint)6))))) && ((bool)(((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) < 21)))) &&
          ((bool)(2 <= (((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 33) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)))))) &&
          ((bool)((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 33) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)) < 8)))) &&
          ((bool)(2 <= (((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)))))) &&
          ((bool)((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)) < 8))) {
        condval_13 = channels_ptr_3[1];
      } else {
        condval_13 = (half)0.000000e+00f;
      }
      tiles_ptr[(((((((i + 1) & 1) * 2560) + ((convert_int(get_local_id(1))) * 320)) +
          (((convert_int(get_local_id(0))) >> 3) * 40)) + (((convert_int(get_local_id(0))) & 7) * 4)) + 1921)] =
          condval_13;
      half4 texel_20 = read_texel_half(x_of_0_ptr,
          ((((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) +
          (((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5) * 2)) +
          ((convert_int(get_local_id(0))) & 1)) - 4),
          ((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 34) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)) - 2),
          ((((((convert_int(get_local_id(1))) * 6) + ((convert_int(get_local_id(0))) >> 3)) + 29) / 36) +
          (convert_int(get_group_id(0)))));
      vstore4(texel_20, 0, channels_ptr_3 + 0);
      half condval_14;
      if
          (((bool)(((bool)(((bool)(((bool)(((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1)))
          + 5))))) < /*as written*/((uint)6))) &&
          ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
          /*as written*/((uint)6))))) && ((bool)(((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) < 21)))) &&
          ((bool)(2 <= (((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 34) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)))))) &&
          ((bool)((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 34) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)) < 8)))) &&
          ((bool)(2 <= (((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)))))) &&
          ((bool)((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)) < 8))) {
        condval_14 = channels_ptr_3[2];
      } else {
        condval_14 = (half)0.000000e+00f;
      }
      tiles_ptr[(((((((i + 1) & 1) * 2560) + ((convert_int(get_local_id(1))) * 320)) +
          (((convert_int(get_local_id(0))) >> 3) * 40)) + (((convert_int(get_local_id(0))) & 7) * 4)) + 1922)] =
          condval_14;
      half4 texel_21 = read_texel_half(x_of_0_ptr,
          ((((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) * 2) +
          (((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5) * 2)) +
          ((convert_int(get_local_id(0))) & 1)) - 4),
          ((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 35) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)) - 2),
          ((((((convert_int(get_local_id(1))) * 6) + ((convert_int(get_local_id(0))) >> 3)) + 29) / 36) +
          (convert_int(get_group_id(0)))));
      vstore4(texel_21, 0, channels_ptr_3 + 0);
      half condval_15;
      if
          (((bool)(((bool)(((bool)(((bool)(((bool)(((bool)(/*as written*/((convert_uint(/*as written*/(((convert_int(get_local_id(1)))
          + 5))))) < /*as written*/((uint)6))) &&
          ((bool)(/*as written*/((convert_uint(/*as written*/((((convert_int(get_local_id(0))) >> 3) - 1))))) <
          /*as written*/((uint)6))))) && ((bool)(((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) < 21)))) &&
          ((bool)(2 <= (((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 35) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)))))) &&
          ((bool)((((((i * 32) + (((convert_int(get_local_id(0))) & 7) * 4)) + 35) / 40) +
          (((((convert_int(get_local_id(0))) + 232) / 48) + (convert_int(get_local_id(1)))) % 6)) < 8)))) &&
          ((bool)(2 <= (((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)))))) &&
          ((bool)((((((convert_int(get_local_id(0))) >> 3) + 5) % 6) +
          ((((i * 4) + (((convert_int(get_local_id(0))) & 7) >> 1)) + 4) % 5)) < 8))) {
        condval_15 = channels_ptr_3[3];
      } else {
        condval_15 = (half)0.000000e+00f;
      }
      tiles_ptr[(((((((i + 1) & 1) * 2560) + ((convert_int(get_local_id(1))) * 320)) +
          (((convert_int(get_local_id(0))) >> 3) * 40)) + (((convert_int(get_local_id(0))) & 7) * 4)) + 1923)] =
          condval_15;
    }
    if (i == 6) {
      if ((((convert_int(get_local_id(1))) * 32) + ((convert_int(get_local_id(0))) >> 1)) < 9) {
        half4 texel_22 = read_texel_half(w_of_1_ptr,
            (((convert_int(get_local_id(1))) * 32) + ((convert_int(get_local_id(0))) >> 1)),
            ((convert_int(get_local_id(0))) & 1), 0);
        vstore4(texel_22, 0, channels_ptr_4 + 0);
        channels_ptr_4[0] = channels_ptr_4[0];
        channels_ptr_4[1] = channels_ptr_4[1];
        channels_ptr_4[2] = channels_ptr_4[2];
        channels_ptr_4[3] = channels_ptr_4[3];
        vstore4(vload4(0, channels_ptr_4 + 0), 0,
            tiles_ptr + ((((convert_int(get_local_id(1))) * 256) + ((convert_int(get_local_id(0))) * 4)) + 6144));
      }
    }
    for (int i_1 = 0; i_1 < 8; ++i_1) {
      vstore4(vload4(0, tiles_ptr + (((((i & 1) * 256) + (i_1 * 32)) + (((convert_int(get_local_id(0))) & 1) * 4)) +
          5120)), 0, filters_ptr + 0);
      vstore4(vload4(0, tiles_ptr + (((((i & 1) * 256) + (i_1 * 32)) + (((convert_int(get_local_id(0))) & 1) * 4)) +
          5128)), 0, filters_ptr + 4);
      vstore4(vload4(0, tiles_ptr + (((((i & 1) * 256) + (i_1 * 32)) + (((convert_int(get_local_id(0))) & 1) * 4)) +
          5136)), 0, filters_ptr + 8);
      vstore4(vload4(0, tiles_ptr + (((((i & 1) * 256) + (i_1 * 32)) + (((convert_int(get_local_id(0))) & 1) * 4)) +
          5144)), 0, filters_ptr + 12);
      vstore4(vload4(0, tiles_ptr + (((((i & 1) * 2560) + ((convert_int(get_local_id(1))) * 1280)) +
          (((convert_int(get_local_id(0))) >> 1) * 40)) + (i_1 * 4))), 0, pixels_ptr + 0);
      accumulators_ptr[0] = (accumulators_ptr[0] + ((convert_float(pixels_ptr[0])) * (convert_float(filters_ptr[0]))));
      accumulators_ptr[1] = (accumulators_ptr[1] + ((convert_float(pixels_ptr[0])) * (convert_float(filters_ptr[1]))));
      accumulators_ptr[2] = (accumulators_ptr[2] + ((convert_float(pixels_ptr[0])) * (convert_float(filters_ptr[2]))));
      accumulators_ptr[3] = (accumulators_ptr[3] + ((convert_float(pixels_ptr[0])) * (convert_float(filters_ptr[3]))));
      accumulators_ptr[0] = (accumulators_ptr[0] + ((convert_float(pixels_ptr[1])) * (convert_float(filters_ptr[4]))));
      accumulators_ptr[1] = (accumulators_ptr[1] + ((convert_float(pixels_ptr[1])) * (convert_float(filters_ptr[5]))));
      accumulators_ptr[2] = (accumulators_ptr[2] + ((convert_float(pixels_ptr[1])) * (convert_float(filters_ptr[6]))));
      accumulators_ptr[3] = (accumulators_ptr[3] + ((convert_float(pixels_ptr[1])) * (convert_float(filters_ptr[7]))));
      accumulators_ptr[0] = (accumulators_ptr[0] + ((convert_float(pixels_ptr[2])) * (convert_float(filters_ptr[8]))));
      accumulators_ptr[1] = (accumulators_ptr[1] + ((convert_float(pixels_ptr[2])) * (convert_float(filters_ptr[9]))));
      accumulators_ptr[2] = (accumulators_ptr[2] + ((convert_float(pixels_ptr[2])) * (convert_float(filters_ptr[10]))));
      accumulators_ptr[3] = (accumulators_ptr[3] + ((convert_float(pixels_ptr[2])) * (convert_float(filters_ptr[11]))));
      accumulators_ptr[0] = (accumulators_ptr[0] + ((convert_float(pixels_ptr[3])) * (convert_float(filters_ptr[12]))));
      accumulators_ptr[1] = (accumulators_ptr[1] + ((convert_float(pixels_ptr[3])) * (convert_float(filters_ptr[13]))));
      accumulators_ptr[2] = (accumulators_ptr[2] + ((convert_float(pixels_ptr[3])) * (convert_float(filters_ptr[14]))));
      accumulators_ptr[3] = (accumulators_ptr[3] + ((convert_float(pixels_ptr[3])) * (convert_float(filters_ptr[15]))));
    }
  }
  results_ptr[0] = (half)0.000000e+00f;
  results_ptr[1] = (half)0.000000e+00f;
  results_ptr[2] = (half)0.000000e+00f;
  results_ptr[3] = (half)0.000000e+00f;
  if (((bool)(/*as written*/((convert_uint(/*as written*/(((((convert_int(get_local_id(1))) * 4) +
      ((convert_int(get_local_id(0))) >> 4)) - 1))))) < /*as written*/((uint)6))) &&
      ((bool)(/*as written*/((convert_uint(/*as written*/(((((convert_int(get_local_id(0))) & 15) >> 1) - 1))))) <
      /*as written*/((uint)6)))) {
    results_ptr_1[0] = /*as written*/((convert_half(accumulators_ptr[0])));
    results_ptr_1[1] = /*as written*/((convert_half(accumulators_ptr[1])));
    results_ptr_1[2] = /*as written*/((convert_half(accumulators_ptr[2])));
    results_ptr_1[3] = /*as written*/((convert_half(accumulators_ptr[3])));
    vstore4(vload4(0, results_ptr_1 + 0), 0, results_ptr + 0);
  }
  vstore4(vload4(0, results_ptr + 0), 0, tiles_ptr +
      ((((convert_int(get_local_id(1))) * 256) + ((convert_int(get_local_id(0))) * 4)) + 5632));
  barrier(CLK_LOCAL_MEM_FENCE);
  if ((((convert_int(get_local_id(1))) * 4) + ((convert_int(get_local_id(0))) >> 4)) < 1) {
    half4 texel_23 = read_texel_half(w_of_2_ptr,
        (((convert_int(get_local_id(1))) * 32) + ((convert_int(get_local_id(0))) >> 1)),
        ((convert_int(get_local_id(0))) & 1), 0);
    vstore4(texel_23, 0, channels_ptr_5 + 0);
    channels_ptr_5[0] = channels_ptr_5[0];
    channels_ptr_5[1] = channels_ptr_5[1];
    channels_ptr_5[2] = channels_ptr_5[2];
    channels_ptr_5[3] = channels_ptr_5[3];
    vstore4(vload4(0, channels_ptr_5 + 0), 0,
        tiles_ptr + ((((convert_int(get_local_id(1))) * 256) + ((convert_int(get_local_id(0))) * 4)) + 6728));
  }
  if ((((convert_int(get_local_id(1))) * 8) + ((convert_int(get_local_id(0))) >> 3)) < 9) {
    depthwise_ptr[0] = 0.000000e+00f;
    depthwise_ptr[1] = 0.000000e+00f;
    depthwise_ptr[2] = 0.000000e+00f;
    depthwise_ptr[3] = 0.000000e+00f;
    vstore4(vload4(0, tiles_ptr + ((((((((convert_int(get_local_id(1))) * 16) + ((convert_int(get_local_id(0))) >> 2)) /
        3) * 64) + (((((convert_int(get_local_id(1))) * 32) + ((convert_int(get_local_id(0))) >> 1)) % 6) * 8)) +
        (((convert_int(get_local_id(0))) & 1) * 4)) + 5632)), 0, raw_ptr + 0);
    vstore4(vload4(0, tiles_ptr + ((((((((convert_int(get_local_id(1))) * 16) + ((convert_int(get_local_id(0))) >> 2)) /
        3) * 64) + (((((convert_int(get_local_id(1))) * 32) + ((convert_int(get_local_id(0))) >> 1)) % 6) * 8)) +
        (((convert_int(get_local_id(0))) & 1) * 4)) + 5640)), 0, raw_ptr + 4);
    vstore4(vload4(0, tiles_ptr + ((((((((convert_int(get_local_id(1))) * 16) + ((convert_int(get_local_id(0))) >> 2)) /
        3) * 64) + (((((convert_int(get_local_id(1))) * 32) + ((convert_int(get_local_id(0))) >> 1)) % 6) * 8)) +
        (((convert_int(get_local_id(0))) & 1) * 4)) + 5648)), 0, raw_ptr + 8);
    window_ptr[0] = (convert_float(raw_ptr[0]));
    window_ptr[1] = (convert_float(raw_ptr[1]));
    window_ptr[2] = (convert_float(raw_ptr[2]));
    window_ptr[3] = (convert_float(raw_ptr[3]));
    window_ptr[4] = (convert_float(raw_ptr[4]));
    window_ptr[5] = (convert_float(raw_ptr[5]));
    window_ptr[6] = (convert_float(raw_ptr[6]));
    window_ptr[7] = (convert_float(raw_ptr[7]));
    window_ptr[8] = (convert_float(raw_ptr[8]));
    window_ptr[9] = (convert_float(raw_ptr[9]));
    window_ptr[10] = (convert_float(raw_ptr[10]));
    window_ptr[11] = (convert_float(raw_ptr[11]));
    vstore4(vload4(0, tiles_ptr + ((((convert_int(get_local_id(0))) & 1) * 4) + 6144)), 0, raw_taps_ptr + 0);
    taps_ptr[0] = (convert_float(raw_taps_ptr[0]));
    taps_ptr[1] = (convert_float(raw_taps_ptr[1]));
    taps_ptr[2] = (convert_float(raw_taps_ptr[2]));
    taps_ptr[3] = (convert_float(raw_taps_ptr[3]));
    vstore4(vload4(0, tiles_ptr + ((((convert_int(get_local_id(0))) & 1) * 4) + 6152)), 0, raw_taps_ptr + 0);
    taps_ptr[4] = (convert_float(raw_taps_ptr[0]));
    taps_ptr[5] = (convert_float(raw_taps_ptr[1]));
    taps_ptr[6] = (convert_float(raw_taps_ptr[2]));
    taps_ptr[7] = (convert_float(raw_taps_ptr[3]));
    vstore4(vload4(0, tiles_ptr + ((((convert_int(get_local_id(0))) & 1) * 4) + 6160)), 0, raw_taps_ptr + 0);
    taps_ptr[8] = (convert_float(raw_taps_ptr[0]));
    taps_ptr[9] = (convert_float(raw_taps_ptr[1]));
    taps_ptr[10] = (convert_float(raw_taps_ptr[2]));
    taps_ptr[11] = (convert_float(raw_taps_ptr[3]));
    depthwise_ptr[0] = (depthwise_ptr[0] + (window_ptr[0] * taps_ptr[0]));
    depthwise_ptr[1] = (depthwise_ptr[1] + (window_ptr[1] * taps_ptr[1]));
    depthwise_ptr[2] = (depthwise_ptr[2] + (window_ptr[2] * taps_ptr[2]));
    depthwise_ptr[3] = (depthwise_ptr[3] + (window_ptr[3] * taps_ptr[3]));
    depthwise_ptr[0] = (depthwise_ptr[0] + (window_ptr[4] * taps_ptr[4]));
    depthwise_ptr[1] = (depthwise_ptr[1] + (window_ptr[5] * taps_ptr[5]));
    depthwise_ptr[2] = (depthwise_ptr[2] + (window_ptr[6] * taps_ptr[6]));
    depthwise_ptr[3] = (depthwise_ptr[3] + (window_ptr[7] * taps_ptr[7]));
    depthwise_ptr[0] = (depthwise_ptr[0] + (window_ptr[8] * taps_ptr[8]));
    depthwise_ptr[1] = (depthwise_ptr[1] + (window_ptr[9] * taps_ptr[9]));
    depthwise_ptr[2] = (depthwise_ptr[2] + (window_ptr[10] * taps_ptr[10]));
    depthwise_ptr[3] = (depthwise_ptr[3] + (window_ptr[11] * taps_ptr[11]));
    vstore4(vload4(0, tiles_ptr + ((((((((convert_int(get_local_id(1))) * 16) + ((convert_int(get_local_id(0))) >> 2)) /
        3) * 64) + (((((convert_int(get_local_id(1))) * 32) + ((convert_int(get_local_id(0))) >> 1)) % 6) * 8)) +
        (((convert_int(get_local_id(0))) & 1) * 4)) + 5696)), 0, raw_ptr + 0);
    vstore4(vload4(0, tiles_ptr + ((((((((convert_int(get_local_id(1))) * 16) + ((convert_int(get_local_id(0))) >> 2)) /
        3) * 64) + (((((convert_int(get_local_id(1))) * 32) + ((convert_int(get_local_id(0))) >> 1)) % 6) * 8)) +
        (((convert_int(get_local_id(0))) & 1) * 4)) + 5704)), 0, raw_ptr + 4);
    vstore4(vload4(0, tiles_ptr + ((((((((convert_int(get_local_id(1))) * 16) + ((convert_int(get_local_id(0))) >> 2)) /
        3) * 64) + (((((convert_int(get_local_id(1))) * 32) + ((convert_int(get_local_id(0))) >> 1)) % 6) * 8)) +
        (((convert_int(get_local_id(0))) & 1) * 4)) + 5712)), 0, raw_ptr + 8);
    window_ptr[0] = (convert_float(raw_ptr[0]));
    window_ptr[1] = (convert_float(raw_ptr[1]));
    window_ptr[2] = (convert_float(raw_ptr[2]));
    window_ptr[3] = (convert_float(raw_ptr[3]));
    window_ptr[4] = (convert_float(raw_ptr[4]));
    window_ptr[5] = (convert_float(raw_ptr[5]));
    window_ptr[6] = (convert_float(raw_ptr[6]));
    window_ptr[7] = (convert_float(raw_ptr[7]));
    window_ptr[8] = (convert_float(raw_ptr[8]));
    window_ptr[9] = (convert_float(raw_ptr[9]));
    window_ptr[10] = (convert_float(raw_ptr[10]));
    window_ptr[11] = (convert_float(raw_ptr[11]));
    vstore4(vload4(0, tiles_ptr + ((((convert_int(get_local_id(0))) & 1) * 4) + 6168)), 0, raw_taps_ptr + 0);
    taps_ptr[12] = (convert_float(raw_taps_ptr[0]));
    taps_ptr[13] = (convert_float(raw_taps_ptr[1]));
    taps_ptr[14] = (convert_float(raw_taps_ptr[2]));
    taps_ptr[15] = (convert_float(raw_taps_ptr[3]));
    vstore4(vload4(0, tiles_ptr + ((((convert_int(get_local_id(0))) & 1) * 4) + 6176)), 0, raw_taps_ptr + 0);
    taps_ptr[16] = (convert_float(raw_taps_ptr[0]));
    taps_ptr[17] = (convert_float(raw_taps_ptr[1]));
    taps_ptr[18] = (convert_float(raw_taps_ptr[2]));
    taps_ptr[19] = (convert_float(raw_taps_ptr[3]));
    vstore4(vload4(0, tiles_ptr + ((((convert_int(get_local_id(0))) & 1) * 4) + 6184)), 0, raw_taps_ptr + 0);
    taps_ptr[20] = (convert_float(raw_taps_ptr[0]));
    taps_ptr[21] = (convert_float(raw_taps_ptr[1]));
    taps_ptr[22] = (convert_float(raw_taps_ptr[2]));
    taps_ptr[23] = (convert_float(raw_taps_ptr[3]));
    depthwise_ptr[0] = (depthwise_ptr[0] + (window_ptr[0] * taps_ptr[12]));
    depthwise_ptr[1] = (depthwise_ptr[1] + (window_ptr[1] * taps_ptr[13]));
    depthwise_ptr[2] = (depthwise_ptr[2] + (window_ptr[2] * taps_ptr[14]));
    depthwise_ptr[3] = (depthwise_ptr[3] + (window_ptr[3] * taps_ptr[15]));
    depthwise_ptr[0] = (depthwise_ptr[0] + (window_ptr[4] * taps_ptr[16]));
    depthwise_ptr[1] = (depthwise_ptr[1] + (window_ptr[5] * taps_ptr[17]));
    depthwise_ptr[2] = (depthwise_ptr[2] + (window_ptr[6] * taps_ptr[18]));
    depthwise_ptr[3] = (depthwise_ptr[3] + (window_ptr[7] * taps_ptr[19]));
    depthwise_ptr[0] = (depthwise_ptr[0] + (window_ptr[8] * taps_ptr[20]));
    depthwise_ptr[1] = (depthwise_ptr[1] + (window_ptr[9] * taps_ptr[21]));
    depthwise_ptr[2] = (depthwise_ptr[2] + (window_ptr[10] * taps_ptr[22]));
    depthwise_ptr[3] = (depthwise_ptr[3] + (window_ptr[11] * taps_ptr[23]));
    vstore4(vload4(0, tiles_ptr + ((((((((convert_int(get_local_id(1))) * 16) + ((convert_int(get_local_id(0))) >> 2)) /
        3) * 64) + (((((convert_int(get_local_id(1))) * 32) + ((convert_int(get_local_id(0))) >> 1)) % 6) * 8)) +
        (((convert_int(get_local_id(0))) & 1) * 4)) + 5760)), 0, raw_ptr + 0);
    vstore4(vload4(0, tiles_ptr + ((((((((convert_int(get_local_id(1))) * 16) + ((convert_int(get_local_id(0))) >> 2)) /
        3) * 64) + (((((convert_int(get_local_id(1))) * 32) + ((convert_int(get_local_id(0))) >> 1)) % 6) * 8)) +
        (((convert_int(get_local_id(0))) & 1) * 4)) + 5768)), 0, raw_ptr + 4);
    vstore4(vload4(0, tiles_ptr + ((((((((convert_int(get_local_id(1))) * 16) + ((convert_int(get_local_id(0))) >> 2)) /
        3) * 64) + (((((convert_int(get_local_id(1))) * 32) + ((convert_int(get_local_id(0))) >> 1)) % 6) * 8)) +
        (((convert_int(get_local_id(0))) & 1) * 4)) + 5776)), 0, raw_ptr + 8);
    window_ptr[0] = (convert_float(raw_ptr[0]));
    window_ptr[1] = (convert_float(raw_ptr[1]));
    window_ptr[2] = (convert_float(raw_ptr[2]));
    window_ptr[3] = (convert_float(raw_ptr[3]));
    window_ptr[4] = (convert_float(raw_ptr[4]));
    window_ptr[5] = (convert_float(raw_ptr[5]));
    window_ptr[6] = (convert_float(raw_ptr[6]));
    window_ptr[7] = (convert_float(raw_ptr[7]));
    window_ptr[8] = (convert_float(raw_ptr[8]));
    window_ptr[9] = (convert_float(raw_ptr[9]));
    window_ptr[10] = (convert_float(raw_ptr[10]));
    window_ptr[11] = (convert_float(raw_ptr[11]));
    vstore4(vload4(0, tiles_ptr + ((((convert_int(get_local_id(0))) & 1) * 4) + 6192)), 0, raw_taps_ptr + 0);
    taps_ptr[24] = (convert_float(raw_taps_ptr[0]));
    taps_ptr[25] = (convert_float(raw_taps_ptr[1]));
    taps_ptr[26] = (convert_float(raw_taps_ptr[2]));
    taps_ptr[27] = (convert_float(raw_taps_ptr[3]));
    vstore4(vload4(0, tiles_ptr + ((((convert_int(get_local_id(0))) & 1) * 4) + 6200)), 0, raw_taps_ptr + 0);
    taps_ptr[28] = (convert_float(raw_taps_ptr[0]));
    taps_ptr[29] = (convert_float(raw_taps_ptr[1]));
    taps_ptr[30] = (convert_float(raw_taps_ptr[2]));
    taps_ptr[31] = (convert_float(raw_taps_ptr[3]));
    vstore4(vload4(0, tiles_ptr + ((((convert_int(get_local_id(0))) & 1) * 4) + 6208)), 0, raw_taps_ptr + 0);
    taps_ptr[32] = (convert_float(raw_taps_ptr[0]));
    taps_ptr[33] = (convert_float(raw_taps_ptr[1]));
    taps_ptr[34] = (convert_float(raw_taps_ptr[2]));
    taps_ptr[35] = (convert_float(raw_taps_ptr[3]));
    depthwise_ptr[0] = (depthwise_ptr[0] + (window_ptr[0] * taps_ptr[24]));
    depthwise_ptr[1] = (depthwise_ptr[1] + (window_ptr[1] * taps_ptr[25]));
    depthwise_ptr[2] = (depthwise_ptr[2] + (window_ptr[2] * taps_ptr[26]));
    depthwise_ptr[3] = (depthwise_ptr[3] + (window_ptr[3] * taps_ptr[27]));
    depthwise_ptr[0] = (depthwise_ptr[0] + (window_ptr[4] * taps_ptr[28]));
    depthwise_ptr[1] = (depthwise_ptr[1] + (window_ptr[5] * taps_ptr[29]));
    depthwise_ptr[2] = (depthwise_ptr[2] + (window_ptr[6] * taps_ptr[30]));
    depthwise_ptr[3] = (depthwise_ptr[3] + (window_ptr[7] * taps_ptr[31]));
    depthwise_ptr[0] = (depthwise_ptr[0] + (window_ptr[8] * taps_ptr[32]));
    depthwise_ptr[1] = (depthwise_ptr[1] + (window_ptr[9] * taps_ptr[33]));
    depthwise_ptr[2] = (depthwise_ptr[2] + (window_ptr[10] * taps_ptr[34]));
    depthwise_ptr[3] = (depthwise_ptr[3] + (window_ptr[11] * taps_ptr[35]));
    results_ptr_2[0] = (half)0.000000e+00f;
    results_ptr_2[1] = (half)0.000000e+00f;
    results_ptr_2[2] = (half)0.000000e+00f;
    results_ptr_2[3] = (half)0.000000e+00f;
    results_ptr_3[0] = /*as written*/((convert_half(depthwise_ptr[0])));
    results_ptr_3[1] = /*as written*/((convert_half(depthwise_ptr[1])));
    results_ptr_3[2] = /*as written*/((convert_half(depthwise_ptr[2])));
    results_ptr_3[3] = /*as written*/((convert_half(depthwise_ptr[3])));
    vstore4(vload4(0, results_ptr_3 + 0), 0, results_ptr_2 + 0);
    vstore4(vload4(0, results_ptr_2 + 0), 0,
        tiles_ptr + ((((convert_int(get_local_id(1))) * 256) + ((convert_int(get_local_id(0))) * 4)) + 6216));
  }
  accumulators_ptr_1[0] = 0.000000e+00f;
  accumulators_ptr_1[1] = 0.000000e+00f;
  accumulators_ptr_1[2] = 0.000000e+00f;
  accumulators_ptr_1[3] = 0.000000e+00f;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i_2 = 0; i_2 < 2; ++i_2) {
    vstore4(vload4(0, tiles_ptr + (((i_2 * 32) + (((convert_int(get_local_id(0))) & 1) * 4)) + 6728)), 0,
        filters_ptr_1 + 0);
    vstore4(vload4(0, tiles_ptr + (((i_2 * 32) + (((convert_int(get_local_id(0))) & 1) * 4)) + 6736)), 0,
        filters_ptr_1 + 4);
    vstore4(vload4(0, tiles_ptr + (((i_2 * 32) + (((convert_int(get_local_id(0))) & 1) * 4)) + 6744)), 0,
        filters_ptr_1 + 8);
    vstore4(vload4(0, tiles_ptr + (((i_2 * 32) + (((convert_int(get_local_id(0))) & 1) * 4)) + 6752)), 0,
        filters_ptr_1 + 12);
    vstore4(vload4(0, tiles_ptr + (((((convert_int(get_local_id(1))) * 256) +
        (((convert_int(get_local_id(0))) >> 1) * 8)) + (i_2 * 4)) + 6216)), 0, pixels_ptr_1 + 0);
    accumulators_ptr_1[0] = (accumulators_ptr_1[0] +
        ((convert_float(pixels_ptr_1[0])) * (convert_float(filters_ptr_1[0]))));
    accumulators_ptr_1[1] = (accumulators_ptr_1[1] +
        ((convert_float(pixels_ptr_1[0])) * (convert_float(filters_ptr_1[1]))));
    accumulators_ptr_1[2] = (accumulators_ptr_1[2] +
        ((convert_float(pixels_ptr_1[0])) * (convert_float(filters_ptr_1[2]))));
    accumulators_ptr_1[3] = (accumulators_ptr_1[3] +
        ((convert_float(pixels_ptr_1[0])) * (convert_float(filters_ptr_1[3]))));
    accumulators_ptr_1[0] = (accumulators_ptr_1[0] +
        ((convert_float(pixels_ptr_1[1])) * (convert_float(filters_ptr_1[4]))));
    accumulators_ptr_1[1] = (accumulators_ptr_1[1] +
        ((convert_float(pixels_ptr_1[1])) * (convert_float(filters_ptr_1[5]))));
    accumulators_ptr_1[2] = (accumulators_ptr_1[2] +
        ((convert_float(pixels_ptr_1[1])) * (convert_float(filters_ptr_1[6]))));
    accumulators_ptr_1[3] = (accumulators_ptr_1[3] +
        ((convert_float(pixels_ptr_1[1])) * (convert_float(filters_ptr_1[7]))));
    accumulators_ptr_1[0] = (accumulators_ptr_1[0] +
        ((convert_float(pixels_ptr_1[2])) * (convert_float(filters_ptr_1[8]))));
    accumulators_ptr_1[1] = (accumulators_ptr_1[1] +
        ((convert_float(pixels_ptr_1[2])) * (convert_float(filters_ptr_1[9]))));
    accumulators_ptr_1[2] = (accumulators_ptr_1[2] +
        ((convert_float(pixels_ptr_1[2])) * (convert_float(filters_ptr_1[10]))));
    accumulators_ptr_1[3] = (accumulators_ptr_1[3] +
        ((convert_float(pixels_ptr_1[2])) * (convert_float(filters_ptr_1[11]))));
    accumulators_ptr_1[0] = (accumulators_ptr_1[0] +
        ((convert_float(pixels_ptr_1[3])) * (convert_float(filters_ptr_1[12]))));
    accumulators_ptr_1[1] = (accumulators_ptr_1[1] +
        ((convert_float(pixels_ptr_1[3])) * (convert_float(filters_ptr_1[13]))));
    accumulators_ptr_1[2] = (accumulators_ptr_1[2] +
        ((convert_float(pixels_ptr_1[3])) * (convert_float(filters_ptr_1[14]))));
    accumulators_ptr_1[3] = (accumulators_ptr_1[3] +
        ((convert_float(pixels_ptr_1[3])) * (convert_float(filters_ptr_1[15]))));
  }
  if ((((convert_int(get_local_id(1))) * 8) + ((convert_int(get_local_id(0))) >> 3)) < 9) {
    channels_ptr_6[0] = ((half4)((half)0.000000e+00f, (half)0.000000e+00f, (half)0.000000e+00f, (half)0.000000e+00f));
    results_ptr_4[0] = (convert_half(accumulators_ptr_1[0]));
    results_ptr_4[1] = (convert_half(accumulators_ptr_1[1]));
    results_ptr_4[2] = (convert_half(accumulators_ptr_1[2]));
    results_ptr_4[3] = (convert_half(accumulators_ptr_1[3]));
    channels_ptr_6[0] = vload4(0, results_ptr_4 + 0);
    half4 texel_24 = channels_ptr_6[0];
    write_imageh(y_of_2_ptr, (int4)((((((((convert_int(get_local_id(1))) * 32) + ((convert_int(get_local_id(0))) >> 1))
        % 6) * 4) + ((convert_int(get_local_id(0))) & 1)) + 2),
        ((((convert_int(get_local_id(1))) * 16) + ((convert_int(get_local_id(0))) >> 2)) / 3),
        (convert_int(get_group_id(0))), 0), as_half4(texel_24));
  }
}

