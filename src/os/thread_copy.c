#include "os/thread_copy.h"

#include "os/live.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

bool usp_registers_of_paused(int32_t tid, struct usp_thread_registers *registers)
{
    const struct usp_arch *arch = registers->arch = usp_live_registers(tid, &registers->values);
    registers->signature_mask = 0;
    if (arch && arch->elf_machine == EM_AARCH64) {
        struct {
            uint64_t data;
            uint64_t code;
        } masks = {0};
        ptrace(PTRACE_GETREGSET, tid, NT_ARM_PAC_MASK, &(struct iovec){&masks, sizeof masks});
        registers->signature_mask = masks.code;
        uint64_t *pointer = &registers->values.thread_pointer;
        ptrace(PTRACE_GETREGSET, tid, NT_ARM_TLS, &(struct iovec){pointer, sizeof *pointer});
    }
    return arch;
}

/* Includes the red zone, but not the page below, because Linux logs a read beyond a stack's end. */
void usp_copy_stack_at(int32_t tid, uint64_t address, struct usp_stack_bytes *bytes)
{
    bytes->address = address - USP_MIN(address % USP_SMALLEST_PAGE, USP_RED_ZONE);
    bytes->size = usp_live_read(tid, bytes->address, sizeof bytes->data, bytes->data);
}

void usp_copy_stack(int32_t tid, const struct usp_thread_registers *registers,
                    struct usp_stack_bytes *top)
{
    usp_copy_stack_at(tid, registers->values.value[registers->arch->sp], top);
}
