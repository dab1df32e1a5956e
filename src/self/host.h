/* The host's own registers. */
#pragma once

#include "arch/aarch64.h"
#include "arch/arch.h"
#include "arch/x86_64.h"

#include <sys/auxv.h>

enum {
    USP_HOST_WORD = 8
};

#if defined __x86_64__

#define USP_HOST (&usp_arch_x86_64)
enum {
    USP_HOST_HAS_LINK = false,
    USP_HOST_SP = USP_RSP,
    USP_HOST_FP = USP_RBP,
    USP_HOST_PC = USP_RIP,
};

/* Those that the calling function's CFI can need. */
USP_INLINE void usp_host_capture(struct usp_registers *registers)
{
    __asm__ volatile("mov %%rbx, 8*3(%2)\n"
                     "mov %%rbp, 8*6(%2)\n"
                     "mov %%rsp, 8*7(%2)\n"
                     "mov %%r12, 8*12(%2)\n"
                     "mov %%r13, 8*13(%2)\n"
                     "mov %%r14, 8*14(%2)\n"
                     "mov %%r15, 8*15(%2)\n"
                     "lea 0(%%rip), %0"
                     : "=r"(registers->pc), "=m"(registers->value)
                     : "r"(registers->value));
}

USP_INLINE uint64_t usp_host_address_mask(void)
{
    return UINT64_MAX;
}

USP_INLINE uint8_t usp_host_vector_granules(void)
{
    return 0;
}

#elif defined __aarch64__

#define USP_HOST (&usp_arch_aarch64)
enum {
    USP_HOST_HAS_LINK = true,
    USP_HOST_SP = USP_AARCH64_SP,
    USP_HOST_FP = USP_X29,
    USP_HOST_PC = USP_AARCH64_PC,
};

USP_INLINE void usp_host_capture(struct usp_registers *registers)
{
    /* Clobbering x30 makes the function save it first. */
    __asm__ volatile("stp x19, x20, [%2, 8*19]\n"
                     "stp x21, x22, [%2, 8*21]\n"
                     "stp x23, x24, [%2, 8*23]\n"
                     "stp x25, x26, [%2, 8*25]\n"
                     "stp x27, x28, [%2, 8*27]\n"
                     "str x29, [%2, 8*29]\n"
                     "mov x30, sp\n"
                     "str x30, [%2, 8*31]\n"
                     "adr %0, ."
                     : "=r"(registers->pc), "=m"(registers->value)
                     : "r"(registers->value)
                     : "x30");
}

/* xpaclri fills a signature's bits with bit 55, and does nothing on a CPU that cannot sign. */
USP_INLINE uint64_t usp_host_address_mask(void)
{
    register uint64_t link __asm__("x30") = ~USP_BIT(55);
    __asm__("hint #7" : "+r"(link));
    return link;
}

USP_INLINE uint8_t usp_host_vector_granules(void)
{
    register uint64_t count __asm__("x0") = 0;
    if (getauxval(AT_HWCAP) & HWCAP_SVE)
        __asm__ volatile(".inst 0x04e0e3e0" : "=r"(count)); /* cntd x0 */
    return (uint8_t)count;
}

#endif
