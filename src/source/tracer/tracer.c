#include "source/tracer/tracer.h"

#include "base/clock.h"
#include "source/helper_process.h"
#include "source/priority.h"
#include "source/proc.h"
#include "source/tracer/leak_check.h"
#include "source/tracer/privilege.h"
#include "source/tracer/repair.h"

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
    ANY_EVENT = WEXITED | WSTOPPED | WNOHANG | __WALL,
    INTERRUPT_STOP = SIGTRAP | PTRACE_EVENT_STOP << 8,
    EXEC_STOP = SIGTRAP | PTRACE_EVENT_EXEC << 8,
};

enum phase {
    ASKED,     /* to stop */
    EXECED,    /* and asked to stop again, at the new program's start */
    REPAIRING, /* it runs in the kernel, and its stack stands still */
    STOPPED,   /* and ready to be let go */
};

struct tracee {
    struct usp_task_id task;
    enum phase phase;
    struct usp_pause *unanswered;
    struct usp_pause *holder; /* that has been answered, and not yet released */
    bool waits_for_siblings;  /* see stop_siblings */
    bool is_leak_checker;
    int signal_number; /* that it is to get as it is let go */
    struct usp_captured_registers registers;
    struct usp_repair repair;
};

/* Static, as the handler of SIGCHLD needs it. */
static struct {
    struct usp_tracer_memory *memory;
    int32_t tid; /* of the thread that traces */
    int32_t client;
    int32_t command;
    bool has_command_ended;
    bool has_client;
    bool must_end_thread; /* which lets go of all its tracees in one step */
    struct tracee **tracees;
    struct usp_thread_watch watch; /* of the thread that was last looked at */
    volatile sig_atomic_t is_seizing;
} tracer;

static struct tracee *find(int32_t tid)
{
    /* NOLINTBEGIN(clang-analyzer-unix.Malloc): `forget` takes a tracee off the list */
    USP_EACH (tracee, tracer.tracees)
        if ((*tracee)->task.tid == tid)
            return *tracee;
    /* NOLINTEND(clang-analyzer-unix.Malloc) */
    return NULL;
}

static struct tracee *add(struct usp_task_id task)
{
    struct tracee *tracee = USP_NEW(struct tracee);
    *tracee = (struct tracee){.task = task};
    arrput(tracer.tracees, tracee);
    return tracee;
}

static void answer(struct usp_pause *pause, enum usp_pause_outcome outcome)
{
    uint32_t index = (uint32_t)(pause - tracer.memory->pauses);
    pause->outcome = outcome;
    (void)!write(STDOUT_FILENO, &index, sizeof index);
}

static void forget(struct tracee *tracee)
{
    if (!tracee)
        return;
    if (tracee->unanswered)
        answer(tracee->unanswered, USP_PAUSE_MISSED);
    for (size_t i = arrlenu(tracer.tracees); i-- > 0;)
        if (tracer.tracees[i] == tracee)
            arrdelswap(tracer.tracees, i);
    free(tracee);
}

/* Reads the thread's progress, and leaves `tracer.watch` on it. */
static bool watch(struct usp_task_id task, struct usp_thread_progress *progress)
{
    if (tracer.watch.task.tid == task.tid && usp_thread_progress(&tracer.watch, progress))
        return true;
    usp_thread_watch_deinit(&tracer.watch);
    return usp_thread_watch_init(&tracer.watch, task) &&
           usp_thread_progress(&tracer.watch, progress);
}

static bool is_ready(const struct tracee *tracee)
{
    return tracee->phase == STOPPED && !tracee->holder;
}

static void let_go(struct tracee *tracee)
{
    ptrace(PTRACE_DETACH, tracee->task.tid, NULL, (long)tracee->signal_number);
    forget(tracee);
}

/* Lets the tracee go, and forgets it, unless something still keeps it. */
static void settle(struct tracee *tracee)
{
    int32_t pid = tracee->task.pid;
    if (!tracee->waits_for_siblings) {
        if (is_ready(tracee))
            let_go(tracee);
        return;
    }
    USP_EACH (other, tracer.tracees)
        if ((*other)->task.pid == pid && (*other)->waits_for_siblings && !is_ready(*other) &&
            (*other)->phase != REPAIRING)
            return;
    bool are_all_ready = true;
    USP_EACH (other, tracer.tracees)
        are_all_ready &= is_ready(*other) && !(*other)->signal_number;
    /* One that is let go can take this thread's CPU, and begin a check while others are traced. */
    tracer.must_end_thread = are_all_ready;
    if (are_all_ready) {
        USP_EACH (other, tracer.tracees)
            free(*other);
        USP_CLEAR(tracer.tracees);
        return;
    }
    /* Otherwise, the likelier one is to attach to the others, the later it goes. */
    for (int turn = 0; turn < 3; turn++) {
        for (size_t i = arrlenu(tracer.tracees); i-- > 0;) {
            struct tracee *other = tracer.tracees[i];
            if (other->task.pid == pid && is_ready(other) &&
                (other->is_leak_checker ? 2 : other->task.tid == pid) == turn)
                let_go(other);
        }
    }
}

/* Copies what is asked for, and lets the thread go before it answers, unless it is to be held. */
static void serve(struct tracee *tracee)
{
    struct usp_pause *pause = tracee->unanswered;
    bool is_known = pause && tracee->registers.arch && watch(tracee->task, &pause->progress);
    tracee->unanswered = NULL;
    if (is_known) {
        pause->registers = tracee->registers;
        usp_copy_stack(tracee->task.tid, &pause->registers, &pause->top);
        pause->was_repaired = tracee->phase == REPAIRING;
        pause->is_held = pause->request.holds;
        tracee->holder = pause->request.holds ? pause : NULL;
    }
    settle(tracee);
    if (pause)
        answer(pause, is_known ? USP_PAUSE_TAKEN : USP_PAUSE_MISSED);
}

static void release(struct tracee *tracee)
{
    if (!tracee || !tracee->holder)
        return;
    tracee->holder = NULL;
    settle(tracee);
}

static void resume_to_next_stop(int32_t tid, int signal_number)
{
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    ptrace(PTRACE_CONT, tid, NULL, (long)signal_number);
}

/* exec gives a thread its leader's id, and ends all the others. */
static void follow_exec(int32_t pid)
{
    unsigned long former_tid = 0;
    ptrace(PTRACE_GETEVENTMSG, pid, NULL, &former_tid);
    forget(find((int32_t)former_tid));
    forget(find(pid));
    add((struct usp_task_id){pid, pid})->phase = EXECED;
    resume_to_next_stop(pid, 0);
}

static void follow_stop(int32_t tid, int status)
{
    if (status == EXEC_STOP)
        return follow_exec(tid);
    struct tracee *tracee = find(tid) ?: add((struct usp_task_id){usp_proc_process_of(tid), tid});
    int signal_number = status < NSIG ? status : 0;
    bool goes_on = false;
    if (tracee->phase == REPAIRING) {
        goes_on = usp_repair_continue(&tracee->repair, status);
    } else if (signal_number) {
        return resume_to_next_stop(tid, signal_number);
    } else if (tracee->phase == EXECED) {
        if (!usp_restore_privilege(tid))
            tracer.memory->unrestored_pid = tid;
    } else {
        usp_registers_of_paused(tid, &tracee->registers);
        /* A stop by job control cuts calls short without Unspool too. */
        goes_on = status == INTERRUPT_STOP && usp_repair_begin(&tracee->repair, tracee->task);
    }
    tracee->phase = goes_on ? REPAIRING : STOPPED;
    tracee->signal_number = goes_on ? 0 : signal_number;
    if (goes_on)
        ptrace(PTRACE_SYSCALL, tid, NULL, NULL);
    serve(tracee);
}

/* Follows the next event of that tracee, or with 0 of any child. Returns false if there is none. */
static bool follow_event(int32_t tid)
{
    siginfo_t event = {0};
    if (waitid(tid ? P_PID : P_ALL, (id_t)tid, &event, ANY_EVENT | WNOWAIT) != 0 || !event.si_pid)
        return false;
    tid = event.si_pid;
    bool has_ended = event.si_code != CLD_TRAPPED && event.si_code != CLD_STOPPED;
    tracer.has_command_ended |= has_ended && tid == tracer.command;
    if (!has_ended || tid != tracer.command) {
        event.si_pid = 0;
        waitid(P_PID, (id_t)tid, &event, has_ended ? ANY_EVENT : ANY_EVENT & ~WEXITED);
    }
    if (has_ended)
        forget(find(tid));
    else if (event.si_pid && event.si_code == CLD_TRAPPED)
        follow_stop(tid, event.si_status);
    return true;
}

/* A command that has ended is not collected, and so would be the answer to any wait for all. */
static void follow_events(void)
{
    while (!tracer.has_command_ended && follow_event(0))
        continue;
    for (size_t i = arrlenu(tracer.tracees); tracer.has_command_ended && i-- > 0;)
        if (i < arrlenu(tracer.tracees))
            follow_event(tracer.tracees[i]->task.tid);
}

/*
 * exec keeps tracers out while it waits for the other threads to be gone, and a tracee is not gone
 * until it is collected. Without this, that wait and PTRACE_SEIZE would block each other.
 */
static void on_child_signal(int signal_number)
{
    (void)signal_number;
    int saved_errno = errno;
    for (size_t i = 0; tracer.is_seizing && i < arrlenu(tracer.tracees); i++) {
        struct usp_task_id task = tracer.tracees[i]->task;
        siginfo_t event = {0};
        if (task.tid != task.pid &&
            waitid(P_PID, (id_t)task.tid, &event, ANY_EVENT | WNOWAIT) == 0 && event.si_pid &&
            event.si_code != CLD_TRAPPED)
            waitid(P_PID, (id_t)task.tid, &event, ANY_EVENT);
    }
    errno = saved_errno;
}

static sigset_t all_but_child_signal(void)
{
    sigset_t mask;
    sigfillset(&mask);
    sigdelset(&mask, SIGCHLD);
    return mask;
}

/* Returns NULL, with errno set, on failure. */
static struct tracee *seize(struct usp_task_id task)
{
    sigset_t mask = all_but_child_signal();
    sigset_t old_mask;
    tracer.is_seizing = true;
    sigprocmask(SIG_SETMASK, &mask, &old_mask);
    bool is_seized =
        ptrace(PTRACE_SEIZE, task.tid, NULL, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC) == 0;
    int cause = errno;
    /*
     * An exec can give a thread its leader's id before, during or after PTRACE_SEIZE. So this may
     * be a tracee that was seized under its former id, or one that has just left this id.
     */
    if (ptrace(PTRACE_INTERRUPT, task.tid, NULL, NULL) == 0)
        is_seized = true;
    else if (is_seized)
        ptrace(PTRACE_INTERRUPT, task.pid, NULL, NULL);
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
    tracer.is_seizing = false;
    errno = cause;
    return is_seized ? add(task) : NULL;
}

static bool may_interrupt(struct usp_task_id task, const struct usp_arch *arch)
{
    struct usp_thread_progress progress;
    struct usp_waiting_place place;
    /* If it cannot be watched, ptrace will say why. */
    return !watch(task, &progress) ||
           usp_thread_state(&tracer.watch, &place) != USP_THREAD_WAITING ||
           usp_wait_survives_stop(arch, task, &place);
}

static int32_t find_leak_checker(int32_t pid, const int32_t *tids)
{
    int32_t checker = 0;
    USP_EACH (tid, tids)
        checker = checker ?: usp_leak_checker_of((struct usp_task_id){pid, *tid});
    return checker;
}

static struct tracee *seize_with_siblings(struct usp_task_id task)
{
    struct tracee *tracee = find(task.tid) ?: seize(task);
    if (tracee)
        tracee->waits_for_siblings = true;
    return tracee;
}

/* Those that wait come last: one that is woken can take this thread's CPU while others run on. */
static int32_t *willing_threads(const struct usp_pause_request *request, const int32_t *tids)
{
    int32_t *willing = NULL;
    size_t running_count = 0;
    USP_EACH (tid, tids) {
        struct usp_waiting_place place;
        if (!may_interrupt((struct usp_task_id){request->task.pid, *tid}, request->arch))
            continue;
        arrput(willing, *tid);
        if (usp_thread_state(&tracer.watch, &place) == USP_THREAD_RUNNING) {
            arrlast(willing) = willing[running_count];
            willing[running_count++] = *tid;
        }
    }
    return willing;
}

/*
 * Any thread may call exit, and so begin a leak check. So while one is traced the others stand
 * still too, but for those whose wait allows no stop. Returns false if a check has begun, or
 * if one of them runs on and could begin it.
 */
static bool stop_siblings(const struct usp_pause_request *request)
{
    int32_t pid = request->task.pid;
    int32_t *tids = usp_proc_threads(pid);
    int32_t *willing = willing_threads(request, tids);
    bool had_begun = find_leak_checker(pid, tids);
    bool is_safe = !had_begun;
    USP_EACH (tid, willing) {
        struct usp_task_id task = {pid, *tid};
        is_safe = is_safe && (seize_with_siblings(task) || usp_proc_has_ended(*tid)) &&
                  !usp_leak_checker_of(task);
    }
    /* One that has begun just now has yet to attach, and can wait with the threads. */
    int32_t checker = had_begun ? 0 : find_leak_checker(pid, tids);
    struct tracee *late = checker ? seize_with_siblings((struct usp_task_id){pid, checker}) : NULL;
    if (late)
        late->is_leak_checker = true;
    arrfree(willing);
    arrfree(tids);
    return is_safe;
}

/*
 * Linux drops an ignored SIGCHLD unless the child's parent thread is traced. It then hands the
 * signal to another thread, and that one's call cannot be repaired.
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
    /* The first touch of these pages would otherwise make a pause a third longer. */
    if (!pause->top.address)
        memset(pause->top.data, 0, sizeof pause->top.data);
    if (usp_is_repeating_exec(task.pid))
        return answer(pause, USP_PAUSE_PUT_OFF);
    if (!find(task.tid) && would_signal_sibling(request))
        return answer(pause, USP_PAUSE_SPARED);
    if (!find(task.tid) && request->checks_leaks && !stop_siblings(request))
        return answer(pause, USP_PAUSE_PUT_OFF);
    struct tracee *tracee = find(task.tid);
    /* These looks come last, so that little can change after them. */
    if (!tracee && (usp_leak_checker_of(task) || !may_interrupt(task, request->arch)))
        return answer(pause, USP_PAUSE_PUT_OFF);
    tracee = tracee ?: seize(task);
    if (!tracee) {
        pause->cause = errno;
        return answer(pause, USP_PAUSE_REFUSED);
    }
    tracee->unanswered = pause;
    if (tracee->phase == REPAIRING || tracee->phase == STOPPED)
        serve(tracee);
}

/* Returns false once Unspool has gone, or is done. */
static bool take_message(void)
{
    struct usp_tracer_message message;
    if (read(STDIN_FILENO, &message, sizeof message) != sizeof message)
        return false;
    if (message.released_tid)
        release(find(message.released_tid));
    else
        take_request(&tracer.memory->pauses[message.index % USP_MOST_PAUSES]);
    return true;
}

/* Sees to what no event tells of: a leader that has ended, and a client that cannot release. */
static void review(void)
{
    struct usp_proc_status status;
    bool client_runs = tracer.has_client && usp_proc_status(tracer.client, &status) &&
                       status.state != 'T' && status.state != 't';
    for (size_t i = arrlenu(tracer.tracees); i-- > 0;) {
        struct tracee *tracee = i < arrlenu(tracer.tracees) ? tracer.tracees[i] : NULL;
        if (!tracee)
            continue;
        if (!usp_proc_status(tracee->task.tid, &status) || status.state == 'Z' || !status.tracer) {
            forget(tracee);
            continue;
        }
        if (tracee->holder && !client_runs) {
            tracee->holder->is_held = false;
            tracee->holder = NULL;
        }
        settle(tracee);
    }
}

static bool has_work(void)
{
    return tracer.has_client || arrlenu(tracer.tracees);
}

static void *trace(void *unused)
{
    usp_run_promptly();
    /* A thread lets go of its tracees only after it can be joined. */
    while (tracer.tid && tgkill(getpid(), tracer.tid, 0) == 0)
        usleep(EXIT_WAIT_US);
    tracer.tid = gettid();
    sigset_t mask = all_but_child_signal();
    tracer.must_end_thread = false;
    for (uint64_t review_ns = 0; has_work() && !tracer.must_end_thread;) {
        struct pollfd client = {tracer.has_client ? STDIN_FILENO : -1, POLLIN, 0};
        struct timespec patience = usp_timespec(REVIEW_INTERVAL_NS);
        if (!arrlenu(tracer.tracees))
            review_ns = 0;
        if (ppoll(&client, 1, arrlenu(tracer.tracees) ? &patience : NULL, &mask) > 0 &&
            !take_message()) {
            tracer.has_client = false;
            review_ns = 1;
        }
        follow_events();
        review_ns = review_ns ?: usp_now_ns() + REVIEW_INTERVAL_NS;
        if (usp_now_ns() >= review_ns) {
            review();
            review_ns = 0;
        }
    }
    return unused;
}

/* A fork leaves code unmapped until it first runs, which for much of it would be during a pause. */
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
    usp_run_promptly();
    dl_iterate_phdr(map_code, NULL);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = on_child_signal}, NULL);
    for (pthread_t thread; has_work() && pthread_create(&thread, NULL, trace, NULL) == 0;)
        pthread_join(thread, NULL);
    _exit(0);
}
