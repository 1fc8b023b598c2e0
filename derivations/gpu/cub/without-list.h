/* Stands in front of HEADER, which would choose its code by the whole list of arches.
 * With no list it chooses when the program runs. All other code still sees the list. */
#pragma GCC system_header
#pragma push_macro("__CUDA_ARCH_LIST__")
#undef __CUDA_ARCH_LIST__
#include_next <HEADER>
#pragma pop_macro("__CUDA_ARCH_LIST__")
