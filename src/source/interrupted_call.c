#include "source/interrupted_call.h"

#include "arch/arch.h"
#include "base/cursor.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

enum {
    /* ERESTARTNOHAND of Linux's include/linux/errno.h. A handler turns it into EINTR. */
    RESTART_UNLESS_HANDLED = 514,
    LARGEST_STATUS = 512,
};

/*
 * Places in struct user_regs_struct, in words. arm and aarch64 decide on a restart before the stop,
 * and by then have overwritten the call's first argument with its result.
 */
static const struct convention {
    uint16_t elf_machine;
    uint8_t result;
    uint8_t number; /* -1 outside a system call */
    uint8_t close;  /* the one call that fails with EINTR when its work is done */
} conventions[] = {
    {EM_X86_64, 10, 15, 3},
    {EM_386, 6, 11, 6},
};

static int64_t word_at(struct usp_bytes status, size_t index, size_t word_size)
{
    struct usp_cursor cursor = usp_cursor_at(status, index * word_size);
    return usp_read_signed(&cursor, word_size);
}

void usp_restart_interrupted_call(int32_t tid)
{
    uint8_t values[LARGEST_STATUS];
    struct iovec set = {values, sizeof values};
    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &set) != 0)
        return;
    const struct usp_arch *arch = usp_arch_from_status_size(set.iov_len);
    struct usp_bytes status = {values, set.iov_len};
    for (size_t i = 0; arch && i < USP_COUNT(conventions); i++) {
        const struct convention *call = &conventions[i];
        int64_t number = word_at(status, call->number, arch->word_size);
        if (call->elf_machine != arch->elf_machine || number < 0 || number == call->close ||
            word_at(status, call->result, arch->word_size) != -EINTR)
            continue;
        int64_t restart = -RESTART_UNLESS_HANDLED;
        memcpy(values + call->result * arch->word_size, &restart, arch->word_size);
        ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &set);
    }
}
