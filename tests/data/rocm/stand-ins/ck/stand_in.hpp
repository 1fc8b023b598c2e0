#pragma once

void stand_in_gemm(float *values);
int stand_in_size();
