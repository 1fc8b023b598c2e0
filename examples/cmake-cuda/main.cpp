#include <cstdio>

#include <cuda_runtime.h>

#include "squares.h"

int main() {
  const int count = 8;
  int *numbers;
  if (cudaMallocManaged(&numbers, count * sizeof *numbers) != cudaSuccess) {
    std::puts("there is no GPU");
    return 77;
  }
  fill_with_squares(numbers, count);
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  for (int at = 0; at < count; at++) std::printf("%d\n", numbers[at]);
}
