/* Switches as libraries of fibers write them: with no unwind information. See fibers.c. */
#define FUNCTION(name) .p2align 4; .globl name; .type name, %function; name:
#define END(name) .size name, . - name

    .text
#if defined __x86_64__
.macro save
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
.endm
FUNCTION(switch_stacks)
    save
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax
    jmp *%rax
END(switch_stacks)
FUNCTION(start_on)
    save
    mov %rsi, %rsp
    push %rcx
    jmp *%rdx
END(start_on)
FUNCTION(link_trampoline)
    mov (%rbx), %rdi
    test %rdi, %rdi
    je 1f
    jmp setcontext@PLT
1:  jmp exit@PLT
END(link_trampoline)

#elif defined __i386__
.macro save
    push %ebp; push %ebx; push %esi; push %edi
    mov 20(%esp), %eax
    mov %esp, (%eax)
.endm
FUNCTION(switch_stacks)
    save
    mov 24(%esp), %esp
    pop %edi; pop %esi; pop %ebx; pop %ebp
    pop %eax
    jmp *%eax
END(switch_stacks)
FUNCTION(start_on)
    save
    mov 28(%esp), %edx
    mov 32(%esp), %ecx
    mov 24(%esp), %esp
    push %ecx
    jmp *%edx
END(start_on)
FUNCTION(link_trampoline)
    mov (%ebx), %eax
    test %eax, %eax
    je 1f
    jmp *%eax
1:  hlt
END(link_trampoline)

#elif defined __aarch64__
.macro save
    sub sp, sp, #96
    stp x19, x20, [sp]; stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]
    stp x25, x26, [sp, #48]; stp x27, x28, [sp, #64]; stp x29, x30, [sp, #80]
    mov x4, sp
    str x4, [x0]
    mov sp, x1
.endm
FUNCTION(switch_stacks)
    save
    ldp x19, x20, [sp]; ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]
    ldp x25, x26, [sp, #48]; ldp x27, x28, [sp, #64]; ldp x29, x4, [sp, #80]
    add sp, sp, #96
    br x4
END(switch_stacks)
FUNCTION(start_on)
    save
    mov x30, x3
    br x2
END(start_on)
FUNCTION(link_trampoline)
    ldr x0, [x19]
    cbz x0, 1f
    b setcontext
1:  b exit
END(link_trampoline)

#else
    .arm
.macro save
    push {r4-r11, ip, lr}
    str sp, [r0]
    mov sp, r1
.endm
FUNCTION(switch_stacks)
    save
    pop {r4-r11, ip, pc}
END(switch_stacks)
FUNCTION(start_on)
    save
    mov lr, r3
    bx r2
END(start_on)
FUNCTION(link_trampoline)
    movs r0, r4
    bne 1f
    b exit
1:  b setcontext
END(link_trampoline)
#endif

    .section .note.GNU-stack, "", %progbits
