// Kernels for `nvcc -G`. Each is compiled alone, with the other KERNEL lines left out.
#include <assert.h>
#include <stdio.h>

struct Params { int count; float *data; };
template <class T> __device__ void set(T *to, T value) { *to = value; }
template <class T> struct Gemm {
  __device__ void operator()(T const &params) { printf("%d: wrong architecture\n", params.count); }
};
__device__ int total;

#define KERNEL(name, parameter, ...) __global__ void name(parameter) { __VA_ARGS__; }
KERNEL(real_store, float *x, x[threadIdx.x] *= 2)
KERNEL(real_call, float *x, set(x, 1.f))
KERNEL(real_member, Params p, Params copy = p; set(copy.data, 1.f))
KERNEL(real_atomic, int *x, atomicAdd(x, 1))
KERNEL(real_variable, int n, set(&total, n))
KERNEL(stub_empty, float *x, )
KERNEL(stub_print, float *x, printf("thread %d has nothing to run\n", threadIdx.x); __trap())
KERNEL(stub_assert, float *x, assert(0 && "not implemented"))
KERNEL(stub_stack, float *x, int some[4]; set(some + 1, 2))
KERNEL(stub_functor, Params p, Gemm<Params>()(p))
