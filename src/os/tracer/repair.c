#include "os/tracer/repair.h"

#include "os/proc.h"
#include "os/proc_files.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/stat.h>

enum {
    SYSTEM_CALL_STOP = SIGTRAP | 0x80, /* under PTRACE_O_TRACESYSGOOD */
    INTERRUPT_STOP = SIGTRAP | PTRACE_EVENT_STOP << 8,
    MOST_SPURIOUS_INTERRUPTS = 8,
};

static bool call_for_the_rest(struct usp_repair *repair)
{
    struct usp_call_request call;
    return usp_transfer_next(&repair->transfer, &repair->thread, &call) &&
           usp_stopped_call_again(&repair->thread, &call);
}

/*
 * On arm64, a return from a handler on an alternate signal stack can look like a return from the
 * call that the signal interrupted. The first argument is then whatever the handler left. A read or
 * write is therefore repeated only on a socket, the one kind of file where a stop causes EINTR.
 */
static bool stop_may_have_failed(const struct usp_stopped_thread *thread,
                                 const struct usp_call_request *call)
{
    enum usp_call_kind kind = usp_call_kind(thread->arch, call->number);
    struct usp_proc_file file;
    return kind < USP_CALL_READ || kind > USP_CALL_WRITEV ||
           (usp_proc_file(thread->task.tid, call->arguments[0], &file) && S_ISSOCK(file.type));
}

bool usp_repair_begin(struct usp_repair *repair, struct usp_task_id task)
{
    struct usp_stopped_thread *thread = &repair->thread;
    struct usp_call_request call;
    repair->is_in_call = false;
    repair->next_stop = USP_REPAIR_UNDER_WAY;
    repair->spurious_count = 0;
    if (!usp_stopped_thread_read(task, thread))
        return false;
    int64_t result = usp_stopped_result(thread);
    int64_t number = usp_stopped_call_number(thread);
    repair->is_transfer = usp_may_be_transfer(thread->arch, number, result);
    if (repair->is_transfer)
        return usp_stopped_call(thread, &call) &&
               usp_transfer_init(&repair->transfer, thread, call) && call_for_the_rest(repair);
    if (result != -EINTR || usp_call_kind(thread->arch, number) == USP_CALL_CLOSE ||
        !usp_stopped_call(thread, &call))
        return false;
    if (!usp_stopped_can_restart(thread))
        return stop_may_have_failed(thread, &call) && usp_stopped_call_again(thread, &call);
    usp_stopped_return(thread, -USP_ERESTARTNOHAND);
    return false;
}

static bool finish(const struct usp_repair *repair)
{
    usp_stopped_return(&repair->thread,
                       repair->is_transfer ? (int64_t)repair->transfer.done : -EINTR);
    return false;
}

static bool is_interruption(int64_t result)
{
    return result == -EINTR || (result <= -USP_ERESTARTSYS && result >= -USP_ERESTART_RESTARTBLOCK);
}

static uint64_t due_signals(int32_t tid)
{
    struct usp_proc_signals signals = usp_proc_signals(tid);
    return signals.pending & ~signals.blocked;
}

/* A socket reports such an error only once. Later calls get EPIPE or end of file. */
static bool ends_connection(const struct usp_transfer *transfer, int64_t result)
{
    return transfer->may_time_out && transfer->kind != USP_CALL_RECVMMSG &&
           transfer->kind != USP_CALL_SENDMMSG &&
           (result == -ECONNRESET || result == -ECONNABORTED || result == -ECONNREFUSED ||
            result == -ETIMEDOUT || result == -EHOSTUNREACH || result == -ENETUNREACH);
}

/*
 * Handles the result of a call for the remainder. If a signal has interrupted that call, the signal
 * arrives as the next stop, which decides whether to go on.
 */
static bool after_part(struct usp_repair *repair, int64_t result)
{
    struct usp_transfer *transfer = &repair->transfer;
    int32_t tid = repair->thread.task.tid;
    /* The repair has consumed an error meant for the program's next call, so return it now. */
    if (ends_connection(transfer, result)) {
        usp_stopped_return(&repair->thread, result);
        return false;
    }
    /* The original call had sent something, so it would not have raised SIGPIPE. */
    if (result == -EPIPE && transfer->may_time_out && (due_signals(tid) & USP_BIT(SIGPIPE - 1))) {
        finish(repair);
        repair->next_stop = USP_REPAIR_SIGPIPE;
        return true;
    }
    bool goes_on = is_interruption(result) && ++repair->spurious_count < MOST_SPURIOUS_INTERRUPTS;
    if (result > 0) {
        usp_transfer_advance(transfer, &repair->thread, (uint64_t)result);
        goes_on =
            (uint64_t)result >= transfer->asked || !transfer->may_time_out || due_signals(tid);
    }
    return (goes_on && call_for_the_rest(repair)) || finish(repair);
}

/*
 * On arm64, only a syscall-exit stop comes early enough to ask for a restart. The wait is therefore
 * repeated and interrupted at once, and the thread is detached at the following stop.
 */
static bool after_wait(struct usp_repair *repair, const struct usp_stopped_thread *now)
{
    int64_t result = usp_stopped_result(now);
    if (result == -EBADF || result == -EINVAL || result == -EFAULT || result == -ENOTSOCK)
        return finish(repair); /* the original arguments were valid: see stop_may_have_failed */
    if (result == -EINTR)
        usp_stopped_return(now, -USP_ERESTARTNOHAND);
    repair->next_stop = USP_REPAIR_LAST;
    ptrace(PTRACE_INTERRUPT, now->task.tid, NULL, NULL);
    return true;
}

/* Linux queues an ignored signal for a traced thread, and drops it for any other thread. */
static bool is_ignored(int32_t tid, int signal_number)
{
    struct usp_proc_signals signals = usp_proc_signals(tid);
    uint64_t by_default =
        USP_BIT(SIGCHLD - 1) | USP_BIT(SIGCONT - 1) | USP_BIT(SIGURG - 1) | USP_BIT(SIGWINCH - 1);
    return (signals.ignored | (by_default & ~signals.caught)) & USP_BIT(signal_number - 1);
}

bool usp_repair_continue(struct usp_repair *repair, int status)
{
    struct usp_task_id task = repair->thread.task;
    if (repair->next_stop == USP_REPAIR_SIGPIPE && status == SIGPIPE) {
        repair->next_stop = USP_REPAIR_LAST;
        ptrace(PTRACE_INTERRUPT, task.tid, NULL, NULL);
        return true;
    }
    if (repair->next_stop)
        return false;
    if (status != SYSTEM_CALL_STOP) {
        repair->spurious_count = 0;
        /* Any other signal or stop would have ended the call without Unspool too. */
        return status == INTERRUPT_STOP || (status < NSIG && is_ignored(task.tid, status)) ||
               finish(repair);
    }
    repair->is_in_call = !repair->is_in_call;
    if (repair->is_in_call) {
        if (!repair->is_transfer)
            ptrace(PTRACE_INTERRUPT, task.tid, NULL, NULL);
        return true;
    }
    struct usp_stopped_thread now;
    return usp_stopped_thread_read(task, &now) &&
           (repair->is_transfer ? after_part(repair, usp_stopped_result(&now))
                                : after_wait(repair, &now));
}
