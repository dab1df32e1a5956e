// Functions with no unwind information, and one whose frame no compact encoding can describe.
    .text
    .globl _unrecorded_leaf, _unrecorded_caller, _described_by_dwarf
    .p2align 4
#ifdef __x86_64__
_unrecorded_leaf:
    lea 1(%rdi), %rax
    ret
_unrecorded_caller:
    push %rbx
    sub $32, %rsp
    call _leaf
    add $32, %rsp
    pop %rbx
    ret
_described_by_dwarf:
    .cfi_startproc
    push %rbx
    .cfi_def_cfa_offset 16
    .cfi_offset %rbx, -16
    mov %rsp, %rbx
    .cfi_def_cfa_register %rbx
    and $-64, %rsp
    call _leaf
    mov %rbx, %rsp
    pop %rbx
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbx
    ret
    .cfi_endproc
#else
_unrecorded_leaf:
    add x0, x0, #1
    ret
_unrecorded_caller:
    stp x30, x19, [sp, #-48]!
    bl _leaf
    ldp x30, x19, [sp], #48
    ret
_described_by_dwarf:
    .cfi_startproc
    str x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset x30, -32
    bl _leaf
    ldr x30, [sp], #32
    .cfi_def_cfa_offset 0
    .cfi_restore x30
    ret
    .cfi_endproc
#endif
    .subsections_via_symbols
