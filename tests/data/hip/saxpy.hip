#include <hip/hip_runtime.h>

#include <cstdio>

__global__ void saxpy(int count, float factor, const float *x, float *y) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at < count) y[at] += factor * x[at];
}

int main() {
  int devices = 0;
  if (hipGetDeviceCount(&devices) != hipSuccess || devices == 0) {
    std::puts("no GPU");
    return 77;
  }
  saxpy<<<1, 64>>>(0, 2.0f, nullptr, nullptr);
  return hipDeviceSynchronize() == hipSuccess ? 0 : 1;
}
