# A 32-bit program that needs no C library. It spins under a call, and has CFI.
        .globl _start
_start:
        .cfi_startproc
        .cfi_undefined %eip
        call spin
        mov $1, %eax # exit(0)
        xor %ebx, %ebx
        int $0x80
        .cfi_endproc

spin:
        .cfi_startproc
        mov $500000000, %ecx
1:      dec %ecx
        jnz 1b
        ret
        .cfi_endproc
