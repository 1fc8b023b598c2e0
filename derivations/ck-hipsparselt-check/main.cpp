// Exits with 0 if the products agree, with 1 if anything fails, and with 77 if there is no GPU.

#include "gemm.h"

#include <hip/hip_runtime.h>

#include <cstdio>
#include <vector>

namespace {

// Whole numbers from -2 to 2, so that every sum is exact, in f16 too.
__host__ __device__ int small_number(unsigned seed) { return static_cast<int>((seed * 2654435761u >> 16) % 5) - 2; }

// Each row keeps another two of every four elements.
__host__ __device__ int element_of_a(int row, int along) {
  return (row + along) % 4 < 2 ? small_number(row * k + along) : 0;
}

__host__ __device__ int element_of_b(int column, int along) { return small_number((m + column) * k + along); }

// A block for each row of A, and then for each column of B.
template <typename Element> __global__ void fill(Element *a, Element *b) {
  const int line = blockIdx.x, along = threadIdx.x;
  if (line < m) {
    a[line * k + along] = static_cast<Element>(element_of_a(line, along));
  } else {
    b[(line - m) * k + along] = static_cast<Element>(element_of_b(line - m, along));
  }
}

template <typename Element> std::vector<Element> product(void multiply(const Element *, const Element *, Element *)) {
  const Buffer<Element> a(m * k), b(k * n), c(m * n);
  fill<<<m + n, k>>>(a.get(), b.get());
  check(hipGetLastError());
  multiply(a.get(), b.get(), c.get());
  std::vector<Element> result(m * n);
  check(hipMemcpy(result.data(), c.get(), result.size() * sizeof(Element), hipMemcpyDeviceToHost));
  return result;
}

void compare() {
  hipDeviceProp_t gpu;
  check(hipGetDeviceProperties(&gpu, 0));
  std::printf("GPU: %s (%s)\n", gpu.name, gpu.gcnArchName);

  const auto dense = product(multiply_with_ck);
  const auto sparse = product(multiply_with_hipsparselt);
  for (int row = 0; row < m; ++row) {
    for (int column = 0; column < n; ++column) {
      int sum = 0;
      for (int along = 0; along < k; ++along) sum += element_of_a(row, along) * element_of_b(column, along);
      const float of_ck = dense[row * n + column], of_hipsparselt = sparse[column * m + row];
      if (of_ck != sum || of_hipsparselt != sum) {
        std::printf("row %d, column %d: CK %g, hipSPARSELt %g, CPU %d\n", row, column, of_ck, of_hipsparselt, sum);
        throw std::runtime_error("the products differ");
      }
    }
  }
  std::printf("GEMM: %d x %d x %d, equal in CK, in hipSPARSELt and on the CPU\npassed\n", m, n, k);
}

} // namespace

int main() {
  try {
    int gpus = 0;
    const hipError_t status = hipGetDeviceCount(&gpus);
    if (status == hipErrorNoDevice || (status == hipSuccess && gpus == 0)) {
      std::puts("no GPU");
      return 77;
    }
    check(status);
    compare();
    return 0;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "failed: %s\n", error.what());
    return 1;
  }
}
