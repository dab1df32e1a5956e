/* Generated code that calls generated code that calls C. An argument is how many rounds to run. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static const unsigned char code[] = {
    0x55,                         /* outer: push %rbp */
    0x48, 0x89, 0xe5,             /*        mov %rsp,%rbp */
    0x48, 0x83, 0xec, 0x20,       /*        sub $32,%rsp */
    0xe8, 0x02, 0x00, 0x00, 0x00, /*        call inner */
    0xc9,                         /*        leave */
    0xc3,                         /*        ret */
    0x55,                         /* inner: push %rbp */
    0x48, 0x89, 0xe5,             /*        mov %rsp,%rbp */
    0xb9, 0x20, 0x00, 0x00, 0x00, /*        mov $32,%ecx */
    0xff, 0xc9,                   /* 1:     dec %ecx */
    0x75, 0xfc,                   /*        jnz 1b */
    0xff, 0xd7,                   /*        call *%rdi */
    0x5d,                         /*        pop %rbp */
    0xc3,                         /*        ret */
};

__attribute__((noinline)) static void called_back(void)
{
    for (volatile int i = 0; i < 8; i++)
        continue;
}

__attribute__((noinline)) static void enter(void *start)
{
    ((void (*)(void (*)(void)))start)(called_back);
    __asm__ volatile("");
}

int main(int argc, char **argv)
{
    void *start = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(start, code, sizeof code);
    for (long rounds = argc > 1 ? atol(argv[1]) : 1; rounds; rounds--)
        enter(start);
    return 0;
}
