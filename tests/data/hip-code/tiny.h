// As much of HIP as a kernel needs. With -nogpuinc it saves a second of parsing in each compile.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))

struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, struct ihipStream_t *);
