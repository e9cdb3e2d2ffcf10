// Function: max_pool2d_repeat_add_2_kernel
#define read_texel_half(image, x, y, z) read_imageh(image, image_sampler, (int4)(x, y, z, 0))
#define read_texel_float(image, x, y, z) read_imagef(image, image_sampler, (int4)(x, y, z, 0))
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#elif defined(cl_amd_fp16)
#pragma OPENCL EXTENSION cl_amd_fp16 : enable
#else
#error "Half precision floating point not supported by OpenCL implementation on your device." 
#endif

__kernel void max_pool2d_repeat_add_2_kernel(__global float* restrict max_pool2d_ptr, image2d_array_t x0_ptr, int size);
__kernel void max_pool2d_repeat_add_2_kernel_1(__global float* restrict lambda_2_ptr,
    __global float* restrict max_pool2d_ptr, image2d_array_t x0_ptr, int size);
__kernel void max_pool2d_repeat_add_2_kernel(__global float* restrict max_pool2d_ptr, image2d_array_t x0_ptr, int size)
    {
  const sampler_t image_sampler = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
  float sums_ptr[1];
  half channels_ptr[4];
  if ((((convert_int(get_group_id(0))) * 128) + (convert_int(get_local_id(0)))) < ((size >> 1) * 8)) {
    sums_ptr[0] = as_float(-8388609);
    for (int i = 0; i < 2; ++i) {
      half4 texel = read_texel_half(x0_ptr, ((((convert_int(get_local_id(0))) & 1) * 2) +
          (/*as written*/((/*as written*/(((/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) / /*as written*/((size >> 1))) -
          select(0, 1, (convert_int((((bool)(((bool)((/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))) < 0)) &&
          ((bool)(0 < /*as written*/((size >> 1)))))) ||
          ((bool)(((bool)(0 < (/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))))) &&
          ((bool)(/*as written*/((size >> 1)) < 0)))))))))) & 3)) >> 2)),
          ((select((/*as written*/((((convert_int(get_group_id(0))) * 64) + ((convert_int(get_local_id(0))) >> 1))) %
          /*as written*/((size >> 1))), ((/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))) + /*as written*/((size >> 1))),
          (convert_int((((bool)(((bool)((/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))) < 0)) &&
          ((bool)(0 < /*as written*/((size >> 1)))))) ||
          ((bool)(((bool)(0 < (/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))))) &&
          ((bool)(/*as written*/((size >> 1)) < 0)))))))) * 2) + i),
          (/*as written*/(((/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) / /*as written*/((size >> 1))) -
          select(0, 1, (convert_int((((bool)(((bool)((/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))) < 0)) &&
          ((bool)(0 < /*as written*/((size >> 1)))))) ||
          ((bool)(((bool)(0 < (/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))))) &&
          ((bool)(/*as written*/((size >> 1)) < 0)))))))))) >> 2));
      vstore4(texel, 0, channels_ptr + 0);
      sums_ptr[0] =
          max((float)sums_ptr[0],
          (float)(convert_float(channels_ptr[(/*as written*/((/*as written*/(((/*as written*/((((convert_int(get_group_id(0)))
          * 64) + ((convert_int(get_local_id(0))) >> 1))) / /*as written*/((size >> 1))) -
          select(0, 1, (convert_int((((bool)(((bool)((/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))) < 0)) &&
          ((bool)(0 < /*as written*/((size >> 1)))))) ||
          ((bool)(((bool)(0 < (/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))))) &&
          ((bool)(/*as written*/((size >> 1)) < 0)))))))))) & 3)) & 3)])));
      half4 texel_1 = read_texel_half(x0_ptr,
          (((((convert_int(get_local_id(0))) & 1) * 2) +
          (/*as written*/((/*as written*/(((/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) / /*as written*/((size >> 1))) -
          select(0, 1, (convert_int((((bool)(((bool)((/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))) < 0)) &&
          ((bool)(0 < /*as written*/((size >> 1)))))) ||
          ((bool)(((bool)(0 < (/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))))) &&
          ((bool)(/*as written*/((size >> 1)) < 0)))))))))) & 3)) >> 2)) + 1),
          ((select((/*as written*/((((convert_int(get_group_id(0))) * 64) + ((convert_int(get_local_id(0))) >> 1))) %
          /*as written*/((size >> 1))), ((/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))) + /*as written*/((size >> 1))),
          (convert_int((((bool)(((bool)((/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))) < 0)) &&
          ((bool)(0 < /*as written*/((size >> 1)))))) ||
          ((bool)(((bool)(0 < (/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))))) &&
          ((bool)(/*as written*/((size >> 1)) < 0)))))))) * 2) + i),
          (/*as written*/(((/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) / /*as written*/((size >> 1))) -
          select(0, 1, (convert_int((((bool)(((bool)((/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))) < 0)) &&
          ((bool)(0 < /*as written*/((size >> 1)))))) ||
          ((bool)(((bool)(0 < (/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))))) &&
          ((bool)(/*as written*/((size >> 1)) < 0)))))))))) >> 2));
      vstore4(texel_1, 0, channels_ptr + 0);
      sums_ptr[0] =
          max((float)sums_ptr[0],
          (float)(convert_float(channels_ptr[(/*as written*/((/*as written*/(((/*as written*/((((convert_int(get_group_id(0)))
          * 64) + ((convert_int(get_local_id(0))) >> 1))) / /*as written*/((size >> 1))) -
          select(0, 1, (convert_int((((bool)(((bool)((/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))) < 0)) &&
          ((bool)(0 < /*as written*/((size >> 1)))))) ||
          ((bool)(((bool)(0 < (/*as written*/((((convert_int(get_group_id(0))) * 64) +
          ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))))) &&
          ((bool)(/*as written*/((size >> 1)) < 0)))))))))) & 3)) & 3)])));
    }
    max_pool2d_ptr[((((/*as written*/(((/*as written*/((((convert_int(get_group_id(0))) * 64) +
        ((convert_int(get_local_id(0))) >> 1))) / /*as written*/((size >> 1))) -
        select(0, 1, (convert_int((((bool)(((bool)((/*as written*/((((convert_int(get_group_id(0))) * 64) +
        ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))) < 0)) &&
        ((bool)(0 < /*as written*/((size >> 1)))))) ||
        ((bool)(((bool)(0 < (/*as written*/((((convert_int(get_group_id(0))) * 64) +
        ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))))) &&
        ((bool)(/*as written*/((size >> 1)) < 0)))))))))) * (size >> 1)) * 2) +
        (select((/*as written*/((((convert_int(get_group_id(0))) * 64) + ((convert_int(get_local_id(0))) >> 1))) %
        /*as written*/((size >> 1))), ((/*as written*/((((convert_int(get_group_id(0))) * 64) +
        ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))) + /*as written*/((size >> 1))),
        (convert_int((((bool)(((bool)((/*as written*/((((convert_int(get_group_id(0))) * 64) +
        ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))) < 0)) &&
        ((bool)(0 < /*as written*/((size >> 1)))))) ||
        ((bool)(((bool)(0 < (/*as written*/((((convert_int(get_group_id(0))) * 64) +
        ((convert_int(get_local_id(0))) >> 1))) % /*as written*/((size >> 1))))) &&
        ((bool)(/*as written*/((size >> 1)) < 0)))))))) * 2)) + ((convert_int(get_local_id(0))) & 1))] = sums_ptr[0];
  }
}

// Function: max_pool2d_repeat_add_2_kernel_1
#define read_texel_half(image, x, y, z) read_imageh(image, image_sampler, (int4)(x, y, z, 0))
#define read_texel_float(image, x, y, z) read_imagef(image, image_sampler, (int4)(x, y, z, 0))
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#elif defined(cl_amd_fp16)
#pragma OPENCL EXTENSION cl_amd_fp16 : enable
#else
#error "Half precision floating point not supported by OpenCL implementation on your device." 
#endif

__kernel void max_pool2d_repeat_add_2_kernel(__global float* restrict max_pool2d_ptr, image2d_array_t x0_ptr, int size);
__kernel void max_pool2d_repeat_add_2_kernel_1(__global float* restrict lambda_2_ptr,
    __global float* restrict max_pool2d_ptr, image2d_array_t x0_ptr, int size);
__kernel void max_pool2d_repeat_add_2_kernel_1(__global float* restrict lambda_2_ptr,
    __global float* restrict max_pool2d_ptr, image2d_array_t x0_ptr, int size) {
  const sampler_t image_sampler = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
  half channels_ptr[4];
  if ((((convert_int(get_group_id(0))) * 128) + (convert_int(get_local_id(0)))) < (size * 16)) {
    half4 texel = read_texel_half(x0_ptr, ((convert_int(get_local_id(0))) & 3),
        (/*as written*/((((convert_int(get_group_id(0))) * 32) + ((convert_int(get_local_id(0))) >> 2))) %
        /*as written*/(size)), ((/*as written*/((((convert_int(get_group_id(0))) * 32) +
        ((convert_int(get_local_id(0))) >> 2))) / /*as written*/(size)) >> 2));
    vstore4(texel, 0, channels_ptr + 0);
    lambda_2_ptr[(((((/*as written*/((((convert_int(get_group_id(0))) * 32) + ((convert_int(get_local_id(0))) >> 2))) /
        /*as written*/(size)) * size) * 4) + ((/*as written*/((((convert_int(get_group_id(0))) * 32) +
        ((convert_int(get_local_id(0))) >> 2))) % /*as written*/(size)) * 4)) + ((convert_int(get_local_id(0))) & 3))] =
        ((convert_float(channels_ptr[((/*as written*/((((convert_int(get_group_id(0))) * 32) +
        ((convert_int(get_local_id(0))) >> 2))) / /*as written*/(size)) & 3)])) +
        max_pool2d_ptr[(((((/*as written*/((((convert_int(get_group_id(0))) * 32) +
        ((convert_int(get_local_id(0))) >> 2))) % /*as written*/(size)) >> 1) * 2) +
        (((/*as written*/((((convert_int(get_group_id(0))) * 32) + ((convert_int(get_local_id(0))) >> 2))) /
        /*as written*/(size)) * (size >> 1)) * 2)) + (((convert_int(get_local_id(0))) & 3) >> 1))]);
  }
}

