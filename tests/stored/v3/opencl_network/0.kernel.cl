// Function: convert_0_kernel
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#elif defined(cl_amd_fp16)
#pragma OPENCL EXTENSION cl_amd_fp16 : enable
#else
#error "Half precision floating point not supported by OpenCL implementation on your device." 
#endif

__kernel void convert_0_kernel(__write_only image2d_array_t lambda_ptr, __global float* restrict x0_ptr, int size);
__kernel void convert_0_kernel(__write_only image2d_array_t lambda_ptr, __global float* restrict x0_ptr, int size) {
  const sampler_t image_sampler = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
  half channels_ptr[4];
  if ((((convert_int(get_group_id(0))) * 128) + (convert_int(get_local_id(0)))) < (size * 4)) {
    vstore4(((half4)((half)0.000000e+00f, (half)0.000000e+00f, (half)0.000000e+00f, (half)0.000000e+00f)), 0,
        channels_ptr + 0);
    channels_ptr[0] = (convert_half(x0_ptr[(((((/*as written*/((((convert_int(get_group_id(0))) * 32) +
        ((convert_int(get_local_id(0))) >> 2))) / /*as written*/(size)) * size) * 16) +
        ((/*as written*/((((convert_int(get_group_id(0))) * 32) + ((convert_int(get_local_id(0))) >> 2))) %
        /*as written*/(size)) * 4)) + ((convert_int(get_local_id(0))) & 3))]));
    channels_ptr[1] = (convert_half(x0_ptr[(((((((/*as written*/((((convert_int(get_group_id(0))) * 32) +
        ((convert_int(get_local_id(0))) >> 2))) / /*as written*/(size)) * 4) + 1) * size) * 4) +
        ((/*as written*/((((convert_int(get_group_id(0))) * 32) + ((convert_int(get_local_id(0))) >> 2))) %
        /*as written*/(size)) * 4)) + ((convert_int(get_local_id(0))) & 3))]));
    channels_ptr[2] = (convert_half(x0_ptr[(((((((/*as written*/((((convert_int(get_group_id(0))) * 32) +
        ((convert_int(get_local_id(0))) >> 2))) / /*as written*/(size)) * 4) + 2) * size) * 4) +
        ((/*as written*/((((convert_int(get_group_id(0))) * 32) + ((convert_int(get_local_id(0))) >> 2))) %
        /*as written*/(size)) * 4)) + ((convert_int(get_local_id(0))) & 3))]));
    channels_ptr[3] = (convert_half(x0_ptr[(((((((/*as written*/((((convert_int(get_group_id(0))) * 32) +
        ((convert_int(get_local_id(0))) >> 2))) / /*as written*/(size)) * 4) + 3) * size) * 4) +
        ((/*as written*/((((convert_int(get_group_id(0))) * 32) + ((convert_int(get_local_id(0))) >> 2))) %
        /*as written*/(size)) * 4)) + ((convert_int(get_local_id(0))) & 3))]));
    half4 texel = vload4(0, channels_ptr + 0);
    write_imageh(lambda_ptr, (int4)(((convert_int(get_local_id(0))) & 3),
        (/*as written*/((((convert_int(get_group_id(0))) * 32) + ((convert_int(get_local_id(0))) >> 2))) %
        /*as written*/(size)), (/*as written*/((((convert_int(get_group_id(0))) * 32) +
        ((convert_int(get_local_id(0))) >> 2))) / /*as written*/(size)), 0), as_half4(texel));
  }
}

