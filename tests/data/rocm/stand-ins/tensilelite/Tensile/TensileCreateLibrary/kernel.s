.text
.globl $name
.protected $name
.p2align 8
.type $name, @function
$name:
    s_load_dwordx2 s[0:1], s[0:1], 0
    v_mov_b32 v0, 0
    s_waitcnt lgkmcnt(0)
    global_load_dword v1, v0, s[0:1]
    s_waitcnt vmcnt(0)
    v_fma_f32 v1, v1, v1, v1
    global_store_dword v0, v1, s[0:1]
    $end
.size $name, . - $name

.rodata
.p2align 6
.amdhsa_kernel $name
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_next_free_vgpr 4
    .amdhsa_next_free_sgpr 2
    $accumulators
.end_amdhsa_kernel
