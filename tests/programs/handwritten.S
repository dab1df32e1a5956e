/* main calls SUBJECT, one of these functions, each of which calls leaf. Some have wrong CFI. */
.macro begin name
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

    .text
begin main
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    call SUBJECT
    xor %eax, %eax
    pop %rbp
    .cfi_def_cfa %rsp, 8
    ret
end main

begin leaf
    ret
end leaf

begin correct
    push $0
    .cfi_def_cfa_offset 16
    call leaf
    pop %rax
    .cfi_def_cfa_offset 8
    ret
end correct

begin forgets_push
    push $0
    .globl after_push
after_push:
    call leaf
    pop %rax
    ret
end forgets_push

begin claims_root
    .cfi_undefined %rip
    push %rax
    call leaf
    pop %rax
    ret
end claims_root

/* Its rule leads to a return address of long ago. */
begin invents_caller
    lea after_push+5(%rip), %rax
    push %rax
    call leaf
    pop %rax
    ret
end invents_caller

begin forgets_frame_pointer
    push %rbp
    .cfi_def_cfa_offset 16
    xor %ebp, %ebp
    call leaf
    pop %rbp
    .cfi_def_cfa_offset 8
    ret
end forgets_frame_pointer

/* As OpenSSL's AVX2 hashes: the old SP is in the frame, but the rule reads a copy below SP. */
begin keeps_cfa_below_sp
    mov %rsp, %rax
    .cfi_def_cfa_register %rax
    sub $256, %rsp
    and $-64, %rsp
    mov %rax, 88(%rsp)
    mov %rax, -8(%rsp)
    /* DW_CFA_def_cfa_expression: DW_OP_breg7 -8, DW_OP_deref, DW_OP_plus_uconst 8 */
    .cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8
    xor %eax, %eax
    mov 88(%rsp), %rax
    .cfi_def_cfa %rax, 8
    mov %rax, %rsp
    .cfi_def_cfa_register %rsp
    jmp leaf
end keeps_cfa_below_sp

    .section .note.GNU-stack, "", @progbits
