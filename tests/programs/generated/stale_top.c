/*
 * stale_top KIND: generated code with a frame pointer, whose SP is aligned as at its entry. On top
 * of its frame lies a return address into a helper that has returned, and had called a pointer.
 *
 *   bare     the helper keeps no frame pointer, and was called from the same place as the code
 *   pushing  the same, but it saves RBP first, as it would any other register
 *   framed   the helper keeps a frame pointer, and was called from deeper down
 */
#include <string.h>
#include <sys/mman.h>

#define FRAME __attribute__((noipa))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

typedef void function(void (*)(void));

extern const char generated[];
function bare, pushing, deeper;
__asm__(".section .rodata\n"
        "generated: push %rbp; mov %rsp, %rbp; sub $24, %rsp; .fill 40, 1, 0x90; leave; ret\n"
        ".fill 64; .text\n"
        "bare: .cfi_startproc; sub $24, %rsp; .cfi_def_cfa_offset 32\n"
        "  call *%rdi; add $24, %rsp; .cfi_def_cfa_offset 8; ret; .cfi_endproc\n"
        "pushing: .cfi_startproc; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
        "  sub $16, %rsp; .cfi_def_cfa_offset 32; call *%rdi; add $16, %rsp\n"
        "  .cfi_def_cfa_offset 16; pop %rbp; .cfi_def_cfa_offset 8; ret; .cfi_endproc\n"
        "framed: .cfi_startproc; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
        "  mov %rsp, %rbp; .cfi_def_cfa_register %rbp; call *%rdi\n"
        "  pop %rbp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc\n"
        "deeper: .cfi_startproc; push %rax; .cfi_def_cfa_offset 16; call framed\n"
        "  pop %rax; .cfi_def_cfa_offset 8; ret; .cfi_endproc");

FRAME void leaf(void)
{
    NO_TAIL_CALL();
}

FRAME void run(function *helper, function *code)
{
    helper(leaf);
    code(leaf);
    NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
    const char *kind = argv[argc - 1];
    void *code =
        mmap(NULL, 64, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, generated, 64);
    run(!strcmp(kind, "bare") ? bare : !strcmp(kind, "pushing") ? pushing : deeper, code);
    return 0;
}
