#include "hipsparselt.h"

#include <hip/hip_runtime.h>

__global__ void prune(float *values) { values[threadIdx.x] *= threadIdx.x % 4 < 2; }

void standInPrune(float *values) { prune<<<1, 64>>>(values); }
