#include <cstdio>

__global__ void saxpy(float a, const float *x, float *y) {
  y[threadIdx.x] = a * x[threadIdx.x] + y[threadIdx.x];
}

int main() {
  constexpr int count = 32;
  float *x, *y;
  if (cudaMallocManaged(&x, 2 * count * sizeof(float)) != cudaSuccess) {
    std::printf("no GPU: %s\n", cudaGetErrorString(cudaGetLastError()));
    return 0;
  }
  y = x + count;
  for (int i = 0; i < count; i++) x[i] = y[i] = i;
  saxpy<<<1, count>>>(2, x, y);
  cudaDeviceSynchronize();
  std::printf("2 * 31 + 31 = %g\n", y[count - 1]);
  return y[count - 1] != 93;
}
