// One GEMM, C = A B, as each library runs it. Every pointer is the GPU's.
#pragma once

#include <hip/hip_runtime_api.h>

#include <cstddef>
#include <stdexcept>
#include <string>

// A is m by k and B is k by n. In both, the elements along k are adjacent.
constexpr int m = 256, n = 128, k = 128;

// C is row-major.
void multiply_with_ck(const float *a, const float *b, float *c);

// C is column-major. At most two of every four elements of A along k may differ from zero.
void multiply_with_hipsparselt(const _Float16 *a, const _Float16 *b, _Float16 *c);

inline void check(hipError_t status) {
  if (status != hipSuccess) throw std::runtime_error(std::string("HIP: ") + hipGetErrorString(status));
}

// Memory of the GPU.
template <typename Element> class Buffer {
public:
  explicit Buffer(std::size_t count) { check(hipMalloc(&data_, count * sizeof(Element))); }
  Buffer(const Buffer &) = delete;
  Buffer &operator=(const Buffer &) = delete;
  ~Buffer() { static_cast<void>(hipFree(data_)); }
  Element *get() const { return static_cast<Element *>(data_); }

private:
  void *data_ = nullptr;
};
