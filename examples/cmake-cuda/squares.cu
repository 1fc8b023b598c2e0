#include "squares.h"

__global__ void square(int *numbers) { numbers[threadIdx.x] = threadIdx.x * threadIdx.x; }

void fill_with_squares(int *numbers, int count) { square<<<1, count>>>(numbers); }
