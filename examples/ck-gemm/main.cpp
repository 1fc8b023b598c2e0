// Lists the library's instances for an f32 GEMM with row-major A and column-major B. It needs no GPU.

#include <ck/library/tensor_operation_instance/gpu/gemm.hpp>

#include <iostream>

namespace device = ck::tensor_operation::device;
using Row = ck::tensor_layout::gemm::RowMajor;
using Column = ck::tensor_layout::gemm::ColumnMajor;
using AsItIs = ck::tensor_operation::element_wise::PassThrough;
using Gemm = device::DeviceGemm<Row, Column, Row, float, float, float, AsItIs, AsItIs, AsItIs>;

int main() {
  const auto instances = device::instance::DeviceOperationInstanceFactory<Gemm>::GetInstances();
  for (const auto &instance : instances) {
    std::cout << instance->GetTypeString() << '\n';
  }
  return instances.empty();
}
