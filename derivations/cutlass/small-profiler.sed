# Leaves the profiler only dense GEMMs, and the library one unit of reference kernels. The kernel
# filter touches neither the other profilers nor those units, which cost far more than a few kernels.

\,/gemm_operation_profiler\.,b
/new GemmOperationProfiler/b
/_operation_profiler\.\(cu\|h\)/d
/emplace_back(new .*OperationProfiler/d

s,initialize_reference_operations\.cu,small-references.cu,
t
\,^ *src/reference/.*\.cu,d
