#include "gemm.h"

#include <ck/library/tensor_operation_instance/gpu/gemm.hpp>

namespace device = ck::tensor_operation::device;
using Row = ck::tensor_layout::gemm::RowMajor;
using Column = ck::tensor_layout::gemm::ColumnMajor;
using AsItIs = ck::tensor_operation::element_wise::PassThrough;
using Gemm = device::DeviceGemm<Row, Column, Row, float, float, float, AsItIs, AsItIs, AsItIs>;

void multiply_with_ck(const float *a, const float *b, float *c) {
  for (auto &gemm : device::instance::DeviceOperationInstanceFactory<Gemm>::GetInstances()) {
    const auto problem = gemm->MakeArgumentPointer(a, b, c, m, n, k, k, k, n, {}, {}, {});
    if (gemm->IsSupportedArgument(problem.get())) {
      gemm->MakeInvokerPointer()->Run(problem.get());
      check(hipDeviceSynchronize());
      return;
    }
  }
  throw std::runtime_error("CK has no instance for this GPU");
}
