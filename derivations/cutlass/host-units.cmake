  # nvcc parses a unit once more for each architecture, even if it holds no kernel. As C++ these
  # units are compiled once, and are the same in every variant.
  set(host_only
    "all_.*_operations" "init.*_operations" handle operation_table singleton util
    cutlass_profiler options device_context cublas_helpers operation_profiler
    "(conv2d|conv3d|rank_k|rank_2k|symm|trmm|sparse_gemm)_operation_profiler")
  list(JOIN host_only "|" host_only)
  foreach(File ${ARGN})
    get_filename_component(name ${File} NAME)
    if(name MATCHES "^(${host_only})\\.cu$")
      set_source_files_properties(${File} PROPERTIES
        LANGUAGE CXX COMPILE_OPTIONS "-xc++;-include;cuda_runtime.h;-fno-strict-aliasing")
    endif()
  endforeach()
