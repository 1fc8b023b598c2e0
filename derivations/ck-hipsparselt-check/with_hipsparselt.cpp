#include "gemm.h"

#include <hipsparselt/hipsparselt.h>

static void check(hipsparseStatus_t status) {
  if (status == HIPSPARSE_STATUS_ARCH_MISMATCH) throw std::runtime_error("hipSPARSELt has no kernels for this GPU");
  if (status != HIPSPARSE_STATUS_SUCCESS) throw std::runtime_error("hipSPARSELt: status " + std::to_string(status));
}

void multiply_with_hipsparselt(const _Float16 *a, const _Float16 *b, _Float16 *c) {
  constexpr unsigned alignment = 16;
  hipsparseLtHandle_t library;
  check(hipsparseLtInit(&library));

  // Read column by column, A's memory holds its transpose.
  hipsparseLtMatDescriptor_t shape_a, shape_b, shape_c;
  check(hipsparseLtStructuredDescriptorInit(&library, &shape_a, k, m, k, alignment, HIP_R_16F, HIPSPARSE_ORDER_COL,
                                            HIPSPARSELT_SPARSITY_50_PERCENT));
  check(hipsparseLtDenseDescriptorInit(&library, &shape_b, k, n, k, alignment, HIP_R_16F, HIPSPARSE_ORDER_COL));
  check(hipsparseLtDenseDescriptorInit(&library, &shape_c, m, n, m, alignment, HIP_R_16F, HIPSPARSE_ORDER_COL));

  hipsparseLtMatmulDescriptor_t problem;
  hipsparseLtMatmulAlgSelection_t algorithm;
  hipsparseLtMatmulPlan_t plan;
  check(hipsparseLtMatmulDescriptorInit(&library, &problem, HIPSPARSE_OPERATION_TRANSPOSE,
                                        HIPSPARSE_OPERATION_NON_TRANSPOSE, &shape_a, &shape_b, &shape_c, &shape_c,
                                        HIPSPARSELT_COMPUTE_32F));
  check(hipsparseLtMatmulAlgSelectionInit(&library, &algorithm, &problem, HIPSPARSELT_MATMUL_ALG_DEFAULT));
  check(hipsparseLtMatmulPlanInit(&library, &plan, &problem, &algorithm));

  std::size_t packed_bytes = 0, scratch_bytes = 0, workspace_bytes = 0;
  check(hipsparseLtSpMMACompressedSize(&library, &plan, &packed_bytes, &scratch_bytes));
  check(hipsparseLtMatmulGetWorkspace(&library, &plan, &workspace_bytes));
  const Buffer<char> packed_a(packed_bytes), scratch(scratch_bytes), workspace(workspace_bytes);

  hipStream_t stream = nullptr;
  const float alpha = 1, beta = 0;
  check(hipMemset(c, 0, m * n * sizeof *c));
  check(hipsparseLtSpMMACompress(&library, &plan, a, packed_a.get(), scratch.get(), stream));
  check(hipsparseLtMatmul(&library, &plan, &alpha, packed_a.get(), b, &beta, c, c, workspace.get(), &stream, 1));
  check(hipDeviceSynchronize());

  check(hipsparseLtMatmulPlanDestroy(&plan));
  for (auto *shape : {&shape_a, &shape_b, &shape_c}) check(hipsparseLtMatDescriptorDestroy(shape));
  check(hipsparseLtDestroy(&library));
}
