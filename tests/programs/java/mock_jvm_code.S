// The generated code of mock_jvm.c: a call stub, Clock.main, and Clock.loop as JDK 8's C2 has it.
    .text
    .globl stub_start, stub_return, main_start, loop_start, loop_end, time_entry
    .hidden stub_start, stub_return, main_start, loop_start, loop_end, time_entry

// Takes main, loop and os::javaTimeMillis.
stub_start:
    stp x29, x30, [sp, #-16]!
    mov x29, sp
    sub sp, sp, #208
    blr x0
stub_return:
    mov sp, x29
    ldp x29, x30, [sp], #16
    ret

main_start:
    nop
    sub sp, sp, #32
    stp x29, x30, [sp, #16]
    mov x3, x29
    mov x4, x30
    mov x29, #5
    blr x1
    ldp x29, x30, [sp, #16]
    add sp, sp, #32
    ret

loop_start:
    nop
    sub x9, sp, #0x16, lsl #12
    str xzr, [x9]
    sub sp, sp, #32
    stp x29, x30, [sp, #16]
    // A walk by the declared size, from within the call, would take these and skip main.
    stp x3, x4, [sp]
    mov x29, #1
again:
    adr x9, back
    mov x8, x2
    stp xzr, x9, [sp, #-16]!
    blr x8
back:
    add sp, sp, #16
    subs x29, x29, #1
    b.ne again
    ldp x29, x30, [sp, #16]
    add sp, sp, #32
    ret
loop_end:

// The address of gettimeofday's entry in the PLT, from a jump to it.
time_entry:
    adr x1, 1f
    ldr w0, [x1]
    sbfiz x0, x0, #2, #26
    add x0, x0, x1
    ret
1:  b gettimeofday

    .section .note.GNU-stack, "", %progbits
