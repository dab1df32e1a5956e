#include "api/enums.h"
#include "base/failure.h"
#include "base/lock.h"
#include "self/host.h"
#include "self/images.h"
#include "self/own_walk.h"
#include "self/readable.h"
#include "self/spare_stack.h"

#include <stdatomic.h>
#include <string.h>
#include <ucontext.h>
#include <unspool/self.h>

int usp_self_init(void)
{
    enum {
        WARMING_FRAMES = 4
    };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static atomic_bool is_done;
    if (!usp_can_probe())
        return USP_ERROR_UNSUPPORTED;
    if (is_done) /* without the lock, which a fork may have left taken */
        return USP_OK;
    USP_HOLD(&lock);
    USP_TRACK_FAILURES;
    /* A crash may come when memory has run out, and its walk needs a spare stack. */
    if (!is_done && !(usp_keep_spare_stack() && usp_images_note_permanent()))
        return USP_ERROR_NO_MEMORY;
    is_done = true;
    void *addresses[WARMING_FRAMES];
    usp_backtrace(addresses, WARMING_FRAMES);
    return USP_OK;
}

USP_INLINE int walk_from_here(void **addresses, int most, struct usp_registers *registers,
                              enum usp_end *end)
{
    usp_host_capture(registers);
    registers->known = USP_HOST->callee_saved | USP_BIT(USP_HOST_SP);
    return (int)usp_walk_own(registers, addresses, (size_t)most, end);
}

int usp_backtrace(void **addresses, int most)
{
    struct usp_registers registers;
    enum usp_end end;
    return addresses && most > 0 ? walk_from_here(addresses, most, &registers, &end) : 0;
}

/* An mcontext_t is the kernel's struct sigcontext. */
static void read_context(const ucontext_t *context, struct usp_registers *registers)
{
    const uint8_t *saved = (const uint8_t *)&context->uc_mcontext;
    registers->value[USP_HOST_PC] = 0;
    for (unsigned number = 0; number < USP_HOST->register_count; number++)
        memcpy(&registers->value[number], saved + USP_HOST->signal_context[number],
               sizeof *registers->value);
    registers->known = USP_BIT(USP_HOST->register_count) - 1;
    registers->pc = registers->value[USP_HOST_PC] & usp_host_address_mask();
}

int usp_backtrace_from(const void *context, void **addresses, int most, int *stop)
{
    struct usp_registers registers;
    enum usp_end end = USP_END_DEPTH_LIMIT;
    int count = 0;
    if (addresses && most > 0 && context) {
        read_context(context, &registers);
        addresses[0] = (void *)(uintptr_t)registers.pc;
        count = 1 + (int)usp_walk_own(&registers, addresses + 1, (size_t)most - 1, &end);
    } else if (addresses && most > 0) {
        count = walk_from_here(addresses, most, &registers, &end);
    }
    if (stop)
        *stop = usp_stop_of(end);
    return count;
}
