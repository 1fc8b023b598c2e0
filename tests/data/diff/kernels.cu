// Tiny kernels for both CUDA and HIP. Each macro picks some.

#ifdef __HIP__
// All that clang needs of HIP's headers, which take seconds to parse for each architecture.
#define __global__ __attribute__((global))
struct dim3 {
    unsigned x, y, z;
};
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
#endif

#if defined(CHANGED) && (__CUDA_ARCH__ == 610 || __CUDA_ARCH__ == 860 || __gfx90a__ || __gfx1100__)
constexpr int step = 43;
#else
constexpr int step = 42;
#endif

#ifdef FIRST
__global__ void before(float *data) { data[0] *= data[1]; }
#endif

#ifdef SECOND
namespace demo {
template <class T> __global__ void shift(T *data) { data[0] += step; }
template __global__ void shift(int *);
} // namespace demo
#endif

#ifdef THIRD
__global__ void after(float *data) { data[0] -= data[2] * data[3]; }
#endif

#ifdef HIDDEN
namespace {
__global__ void hidden(int *data) { data[0] = 1; }
__attribute__((used)) void *const address = (void *)hidden;
} // namespace
#endif
