// A library that sorts with Thrust and sums with CUB. NAME is its one function.
#include <cub/device/device_reduce.cuh>
#include <thrust/device_vector.h>
#include <thrust/sort.h>

// Sorts the numbers in place, and returns their sum.
extern "C" int NAME(int *numbers, int count) {
  thrust::device_vector<int> all(numbers, numbers + count), sum(1);
  thrust::sort(all.begin(), all.end());
  thrust::copy(all.begin(), all.end(), numbers);

  size_t size = 0;
  cub::DeviceReduce::Sum(nullptr, size, all.data().get(), sum.data().get(), count);
  thrust::device_vector<char> room(size);
  cub::DeviceReduce::Sum(room.data().get(), size, all.data().get(), sum.data().get(), count);
  return sum[0];
}
