#include "stand_in.hpp"

#include <hip/hip_runtime.h>

__global__ void gemm(float *values) { values[threadIdx.x] += values[0] * values[1]; }

void stand_in_gemm(float *values) { gemm<<<1, 64>>>(values); }
