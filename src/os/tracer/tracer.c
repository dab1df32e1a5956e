#include "os/tracer/tracer.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "os/helper_process.h"
#include "os/priority.h"
#include "os/proc.h"
#include "os/tracer/all_stop.h"
#include "os/tracer/privilege.h"
#include "os/tracer/tracees.h"

#include <errno.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    REVIEW_INTERVAL_NS = 20000000,
    EXIT_WAIT_US = 20,
    INTERRUPT_STOP = SIGTRAP | PTRACE_EVENT_STOP << 8,
    EXEC_STOP = SIGTRAP | PTRACE_EVENT_EXEC << 8,
};

static struct {
    struct usp_tracer_memory *memory;
    int32_t tid; /* of the thread that traces */
    int32_t client;
    int32_t command;
    bool has_command_ended;
    uint64_t heard_ns; /* when the client last sent a message */
    bool has_client;
    enum usp_all_stop_state all_stop;
    struct usp_thread_watch watch; /* on the thread that was polled last */
} tracer;

static void answer(struct usp_pause *pause, enum usp_pause_outcome outcome)
{
    uint32_t index = (uint32_t)(pause - tracer.memory->pauses);
    pause->outcome = outcome;
    (void)!write(STDOUT_FILENO, &index, sizeof index);
}

static void forget(struct usp_tracee *tracee)
{
    if (!tracee)
        return;
    if (tracee->unanswered)
        answer(tracee->unanswered, USP_PAUSE_MISSED);
    usp_tracee_remove(tracee);
}

/* Points `tracer.watch` at the thread, and reads the thread's progress. */
static bool watch(struct usp_task_id task, struct usp_thread_progress *progress)
{
    if (tracer.watch.task.tid == task.tid && usp_thread_progress(&tracer.watch, progress))
        return true;
    usp_thread_watch_deinit(&tracer.watch);
    return usp_thread_watch_init(&tracer.watch, task) &&
           usp_thread_progress(&tracer.watch, progress);
}

/* Detaches the tracee, unless a hold, a repair or an all-stop still keeps it. */
static void detach_if_ready(struct usp_tracee *tracee)
{
    if (usp_tracee_is_ready(tracee) && !tracee->is_in_all_stop)
        usp_tracee_detach(tracee);
}

/* Copies the registers and stack, detaches unless the thread is to be held, and then answers. */
static void serve(struct usp_tracee *tracee)
{
    struct usp_pause *pause = tracee->unanswered;
    bool is_known = pause && tracee->registers.arch && watch(tracee->task, &pause->progress);
    if (is_known)
        pause->time_ns = usp_now_ns();
    tracee->unanswered = NULL;
    if (is_known) {
        pause->registers = tracee->registers;
        usp_copy_stack(tracee->task.tid, &pause->registers, &pause->top);
        pause->was_repaired = tracee->phase == USP_TRACEE_REPAIRING;
        pause->is_held = pause->request.hold_ns != 0;
        tracee->holder = pause->is_held ? pause : NULL;
    }
    detach_if_ready(tracee);
    if (pause)
        answer(pause, is_known ? USP_PAUSE_TAKEN : USP_PAUSE_MISSED);
}

static void release(struct usp_tracee *tracee)
{
    if (!tracee || !tracee->holder)
        return;
    tracee->holder = NULL;
    detach_if_ready(tracee);
}

static void resume_to_next_stop(int32_t tid, int signal_number)
{
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    ptrace(PTRACE_CONT, tid, NULL, (long)signal_number);
}

/* exec gives a thread its leader's id, and ends all the other threads. */
static void handle_exec(int32_t pid)
{
    unsigned long former_tid = 0;
    ptrace(PTRACE_GETEVENTMSG, pid, NULL, &former_tid);
    forget(usp_tracee_find((int32_t)former_tid));
    forget(usp_tracee_find(pid));
    usp_tracee_add((struct usp_task_id){pid, pid})->phase = USP_TRACEE_EXECED;
    resume_to_next_stop(pid, 0);
}

static void handle_stop(int32_t tid, int status)
{
    if (status == EXEC_STOP)
        return handle_exec(tid);
    struct usp_tracee *tracee =
        usp_tracee_find(tid) ?: usp_tracee_add((struct usp_task_id){usp_proc_process_of(tid), tid});
    int signal_number = status < NSIG ? status : 0;
    bool goes_on = false;
    if (tracee->phase == USP_TRACEE_REPAIRING) {
        goes_on = usp_repair_continue(&tracee->repair, status);
    } else if (signal_number) {
        return resume_to_next_stop(tid, signal_number);
    } else if (tracee->phase == USP_TRACEE_EXECED) {
        if (!usp_restore_privilege(tid))
            tracer.memory->unrestored_pid = tid;
    } else {
        usp_registers_of_paused(tid, &tracee->registers);
        /* A job control stop interrupts calls without Unspool too, so it needs no repair. */
        goes_on = status == INTERRUPT_STOP && usp_repair_begin(&tracee->repair, tracee->task);
    }
    tracee->phase = goes_on ? USP_TRACEE_REPAIRING : USP_TRACEE_STOPPED;
    tracee->signal_number = goes_on ? 0 : signal_number;
    if (goes_on)
        ptrace(PTRACE_SYSCALL, tid, NULL, NULL);
    if (tracee->is_in_all_stop)
        usp_all_stop_add_new_threads(tracee->task.pid, tracee->registers.arch);
    serve(tracee);
}

/* Handles the next event of `tid`, or of any child if that is 0. Returns false if there is none. */
static bool handle_event(int32_t tid)
{
    siginfo_t event = {0};
    if (waitid(tid ? P_PID : P_ALL, (id_t)tid, &event, USP_ANY_EVENT | WNOWAIT) != 0 ||
        !event.si_pid)
        return false;
    tid = event.si_pid;
    bool has_ended = event.si_code != CLD_TRAPPED && event.si_code != CLD_STOPPED;
    tracer.has_command_ended |= has_ended && tid == tracer.command;
    if (!has_ended || tid != tracer.command) {
        event.si_pid = 0;
        waitid(P_PID, (id_t)tid, &event, has_ended ? USP_ANY_EVENT : USP_ANY_EVENT & ~WEXITED);
    }
    if (has_ended)
        forget(usp_tracee_find(tid));
    else if (event.si_pid && event.si_code == CLD_TRAPPED)
        handle_stop(tid, event.si_status);
    return true;
}

/*
 * The command is left unreaped when it ends, so a wait for any child would always return it. From
 * then on, each tracee is polled in turn.
 */
static void handle_events(void)
{
    while (!tracer.has_command_ended && handle_event(0))
        continue;
    for (size_t i = arrlenu(usp_tracees); tracer.has_command_ended && i-- > 0;)
        if (i < arrlenu(usp_tracees))
            handle_event(usp_tracees[i]->task.tid);
}

static bool may_interrupt(struct usp_task_id task, const struct usp_arch *arch)
{
    struct usp_thread_progress progress;
    struct usp_waiting_place place;
    /* If /proc cannot be read, go on, and ptrace will report why. */
    return !watch(task, &progress) ||
           usp_thread_state(&tracer.watch, &place) != USP_THREAD_WAITING ||
           usp_wait_survives_stop(arch, task, &place);
}

/*
 * Linux drops an ignored SIGCHLD unless the child's parent thread is traced. If it is, Linux hands
 * the signal to another thread, whose interrupted call cannot be repaired.
 */
static bool would_signal_sibling(const struct usp_pause_request *request)
{
    return request->has_exposed_sibling && usp_proc_newest_child(request->task) &&
           !(usp_proc_signals(request->task.tid).caught & USP_BIT(SIGCHLD - 1));
}

static void take_request(struct usp_pause *pause)
{
    const struct usp_pause_request *request = &pause->request;
    struct usp_task_id task = request->task;
    /* Touch these pages now. Their page faults would make the first pause a third longer. */
    if (!pause->top.address)
        memset(pause->top.data, 0, sizeof pause->top.data);
    if (usp_is_repeating_exec(task.pid))
        return answer(pause, USP_PAUSE_DEFERRED);
    if (request->expects_one_thread && usp_proc_thread_count(task.pid) > 1)
        return answer(pause, USP_PAUSE_OUTDATED);
    if (!usp_tracee_find(task.tid) && would_signal_sibling(request))
        return answer(pause, usp_is_leak_checker(usp_proc_newest_child(task))
                                 ? USP_PAUSE_DEFERRED
                                 : USP_PAUSE_SKIPPED_FOR_CHILDREN);
    if (!usp_tracee_find(task.tid) && tracer.all_stop != USP_ALL_STOP_NOT_DUE)
        return answer(pause, USP_PAUSE_DEFERRED);
    enum usp_pause_outcome outcome = request->checks_leaks && !usp_tracee_find(task.tid)
                                         ? usp_all_stop_begin(request)
                                         : USP_PAUSE_TAKEN;
    if (outcome != USP_PAUSE_TAKEN)
        return answer(pause, outcome);
    struct usp_tracee *tracee = usp_tracee_find(task.tid);
    /* These checks come last, so that little can change between them and the seizure. */
    if (!tracee &&
        (usp_is_leak_checker(usp_proc_newest_child(task)) || !may_interrupt(task, request->arch)))
        return answer(pause, USP_PAUSE_DEFERRED);
    tracee = tracee ?: usp_tracee_seize(task);
    if (!tracee) {
        pause->cause = errno;
        return answer(pause, USP_PAUSE_REFUSED);
    }
    if (request->expects_one_thread)
        usp_all_stop_if_checking(tracee);
    tracee->unanswered = pause;
    if (tracee->phase == USP_TRACEE_REPAIRING || tracee->phase == USP_TRACEE_STOPPED)
        serve(tracee);
}

/* Returns false once Unspool has ended or closed the pipe. */
static bool take_message(void)
{
    struct usp_tracer_message message;
    if (read(STDIN_FILENO, &message, sizeof message) != sizeof message)
        return false;
    tracer.heard_ns = usp_now_ns();
    if (message.released_tid)
        release(usp_tracee_find(message.released_tid));
    else
        take_request(&tracer.memory->pauses[message.index % USP_MOST_PAUSES]);
    return true;
}

/* A pause that only waits its turn is not overdue, or with many threads no walk would finish. */
static bool is_overdue(const struct usp_pause *pause)
{
    return usp_now_ns() - USP_MAX(pause->time_ns, tracer.heard_ns) > pause->request.hold_ns;
}

/*
 * Polls for what no event reports: a leader that has ended, and an Unspool that does not release
 * its pauses, because it is busy, has stopped or has gone.
 */
static void review(void)
{
    struct usp_proc_status status;
    bool client_runs = tracer.has_client && usp_proc_status(tracer.client, &status) &&
                       status.state != 'T' && status.state != 't';
    for (size_t i = arrlenu(usp_tracees); i-- > 0;) {
        struct usp_tracee *tracee = i < arrlenu(usp_tracees) ? usp_tracees[i] : NULL;
        if (!tracee)
            continue;
        if (usp_tracee_is_ready(tracee)) /* it waits for the end of an all-stop */
            continue;
        if (!usp_proc_status(tracee->task.tid, &status) || !status.tracer ||
            (status.state == 'Z' && tracee->task.tid == tracee->task.pid)) {
            forget(tracee);
            continue;
        }
        struct usp_pause *holder = tracee->holder;
        if (holder && (!client_runs || is_overdue(holder))) {
            holder->is_held = false;
            tracee->holder = NULL;
        }
        detach_if_ready(tracee);
    }
}

static bool has_work(void)
{
    return tracer.has_client || arrlenu(usp_tracees);
}

/* Pending requests may be for the threads that are stopped, so they are served first. */
static bool must_end_thread(void)
{
    struct pollfd client = {tracer.has_client ? STDIN_FILENO : -1, POLLIN, 0};
    tracer.all_stop = usp_all_stop_review();
    return tracer.all_stop == USP_ALL_STOP_ENDS_WITH_THREAD && poll(&client, 1, 0) == 0;
}

static void *trace(void *unused)
{
    usp_raise_priority();
    /* The previous tracing thread detaches its tracees only after pthread_join has returned. */
    while (tracer.tid && tgkill(getpid(), tracer.tid, 0) == 0)
        usleep(EXIT_WAIT_US);
    tracer.tid = gettid();
    sigset_t mask = usp_all_but_child_signal();
    for (uint64_t review_ns = 0; !must_end_thread() && has_work();) {
        struct pollfd client = {tracer.has_client ? STDIN_FILENO : -1, POLLIN, 0};
        if (!arrlenu(usp_tracees))
            review_ns = 0;
        struct timespec timeout = usp_timespec(
            review_ns ? review_ns - USP_MIN(review_ns, usp_now_ns()) : REVIEW_INTERVAL_NS);
        if (ppoll(&client, 1, arrlenu(usp_tracees) ? &timeout : NULL, &mask) > 0 &&
            !take_message()) {
            tracer.has_client = false;
            review_ns = 1;
        }
        handle_events();
        review_ns = review_ns ?: usp_now_ns() + REVIEW_INTERVAL_NS;
        if (usp_now_ns() >= review_ns) {
            review();
            review_ns = 0;
        }
    }
    while (arrlenu(usp_tracees))
        forget(usp_tracees[0]);
    return unused;
}

/* Faults the code in now. After a fork it is unmapped until it first runs, often during a pause. */
static int map_code(struct dl_phdr_info *image, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (size_t i = 0; i < image->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &image->dlpi_phdr[i];
        uintptr_t start = image->dlpi_addr + segment->p_vaddr;
        uintptr_t page = start & -(uintptr_t)getpagesize();
        bool is_used = !*image->dlpi_name || strstr(image->dlpi_name, "/libc.so");
        if (is_used && segment->p_type == PT_LOAD) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            madvise((void *)page, start - page + segment->p_filesz, MADV_POPULATE_READ);
    }
    return 0;
}

void usp_tracer_run(struct usp_tracer_memory *memory, int input, int output, int32_t command)
{
    tracer.memory = memory;
    tracer.client = getppid();
    tracer.has_client = true;
    tracer.command = command;
    tracer.watch = USP_NO_THREAD_WATCH;
    usp_become_helper(USP_TRACER_NAME, input, output);
    setsid();
    (void)!chdir("/");
    usp_raise_priority();
    dl_iterate_phdr(map_code, NULL);
    usp_tracees_init();
    for (pthread_t thread; has_work() && pthread_create(&thread, NULL, trace, NULL) == 0;)
        pthread_join(thread, NULL);
    _exit(0);
}
