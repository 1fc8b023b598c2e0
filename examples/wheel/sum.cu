#include <cuda_runtime.h>

#include <stdexcept>

static void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

__global__ void add_indices(unsigned long long *total, int count) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) atomicAdd(total, index);
}

unsigned long long sum_below(int count) {
  unsigned long long *total;
  check(cudaMallocManaged(&total, sizeof *total));
  *total = 0;
  add_indices<<<count / 256 + 1, 256>>>(total, count);
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
  unsigned long long result = *total;
  check(cudaFree(total));
  return result;
}
