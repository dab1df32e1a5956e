#include "verify/stepper.h"

#include "base/alloc.h"
#include "os/proc.h"
#include "process/proc_space.h"
#include "verify/atomic_sequence.h"
#include "verify/judge.h"
#include "verify/start_point.h"

#include <errno.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum {
    PROGRESS_STEPS = 4096,
    SYSTEM_CALL_STOP = SIGTRAP | 0x80,
    /* The si_code of the trap at a handler's first instruction: see signal_delivered in Linux. */
    ENTERED_HANDLER = SIGTRAP,
};

struct process {
    int32_t pid;
    size_t thread_count;
    struct usp_space space;
    struct usp_moved_code moved_code;
    bool space_is_stale;
    bool has_held_breakpoints; /* around an atomic sequence */
    struct usp_start_point start;
};

struct thread {
    int32_t tid;
    struct process *process;
    bool is_stepped;
    const struct usp_arch *arch;
    struct usp_registers registers;     /* at its last stop */
    struct usp_instruction instruction; /* the next that it executes */
    struct usp_shadow shadow;
    struct usp_appeal *appeals;
};

struct stepper {
    const struct usp_stepping *options;
    struct usp_modules *modules;
    struct usp_findings *findings;
    struct usp_stepping_result *result;
    struct usp_judge *judge;
    int32_t command_pid;
    struct {
        int32_t key;
        struct thread *value;
    } * threads;
    /* New tasks whose first stop came before their parent's news of them. */
    struct {
        int32_t key;
        bool value;
    } * unclaimed;
};

static struct thread *add_thread(struct stepper *stepper, int32_t tid, struct process *process)
{
    struct thread *thread = USP_NEW(struct thread);
    thread->tid = tid;
    thread->process = process;
    if (!process) {
        thread->process = USP_NEW(struct process);
        *thread->process = (struct process){.pid = tid, .space_is_stale = true};
    }
    thread->process->thread_count++;
    hmput(stepper->threads, tid, thread);
    return thread;
}

static void remove_thread(struct stepper *stepper, int32_t tid)
{
    struct thread *thread = hmget(stepper->threads, tid);
    if (!thread)
        return;
    (void)hmdel(stepper->threads, tid);
    usp_judge_appeals(stepper->judge, &thread->appeals, NULL, 0);
    usp_shadow_deinit(&thread->shadow);
    if (--thread->process->thread_count == 0) {
        usp_space_deinit(&thread->process->space);
        usp_moved_code_deinit(&thread->process->moved_code);
        usp_start_point_deinit(&thread->process->start);
        free(thread->process);
    }
    free(thread);
}

static struct usp_snapshot snapshot_of(struct stepper *stepper, struct thread *thread)
{
    struct process *process = thread->process;
    if (process->space_is_stale || !usp_space_find(&process->space, thread->registers.pc))
        usp_proc_space_read(stepper->modules, (struct usp_task_id){process->pid, thread->tid},
                            false, &process->space, &process->moved_code);
    process->space_is_stale = false;
    struct usp_snapshot snapshot = {
        .arch = thread->arch, .space = &process->space, .registers = thread->registers};
    usp_live_set_memory_reader(&thread->tid, &snapshot);
    return snapshot;
}

/* False if the thread has been killed, or cannot be judged. */
static bool read_registers(struct stepper *stepper, struct thread *thread)
{
    thread->arch = usp_live_registers(thread->tid, &thread->registers);
    stepper->result->met_foreign_task |= !thread->arch && errno == ENOEXEC;
    thread->is_stepped &= thread->arch != NULL;
    return thread->arch;
}

static void arrive(struct stepper *stepper, struct thread *thread)
{
    uint8_t code[USP_LONGEST_INSTRUCTION];
    uint64_t pc = thread->registers.pc;
    size_t size = usp_live_read(thread->tid, pc, sizeof code, code);
    thread->arch->decode((struct usp_bytes){code, size},
                         pc | (thread->registers.mode == USP_MODE_THUMB), &thread->instruction);
    struct usp_snapshot snapshot = snapshot_of(stepper, thread);
    /* When one thread exits, it takes the memory from under the others. */
    if (snapshot.space->mappings)
        usp_judge_instruction(stepper->judge, &snapshot, &thread->shadow.current, &thread->appeals);
}

static void take_step(struct stepper *stepper, struct thread *thread, bool entered_handler)
{
    struct usp_registers before = thread->registers;
    if (!read_registers(stepper, thread))
        return;
    const struct usp_arch *arch = thread->arch;
    const struct usp_registers *after = &thread->registers;
    stepper->findings->step_count++;
    /* A round of a string instruction, a restarted system call, or the end of an exec. */
    if (after->pc == before.pc && after->value[arch->sp] == before.value[arch->sp])
        return;
    struct usp_snapshot reader = {0};
    usp_live_set_memory_reader(&thread->tid, &reader);
    struct usp_transition transition = {arch, &before, after, &reader.memory};
    enum usp_move move = USP_MOVE_LOCAL;
    if (entered_handler)
        usp_shadow_enter_handler(&thread->shadow, &transition);
    else
        move = usp_shadow_execute(&thread->shadow, &thread->instruction, &transition);
    if (move != USP_MOVE_WITHIN)
        usp_judge_appeals(stepper->judge, &thread->appeals,
                          move == USP_MOVE_FAR ? &thread->shadow.current : NULL, after->pc);
    thread->process->space_is_stale |= thread->instruction.flow == USP_FLOW_SYSTEM_CALL;
    arrive(stepper, thread);
}

static void seek_start(struct stepper *stepper, struct thread *thread)
{
    struct process *process = thread->process;
    if (process->start.address || !read_registers(stepper, thread))
        return;
    process->space_is_stale = true;
    usp_start_point_arm(&process->start, stepper->options->start_function, thread->tid,
                        snapshot_of(stepper, thread).space);
    stepper->result->found_start |= process->start.is_armed;
}

static bool reaches_start(struct stepper *stepper, struct thread *thread)
{
    if (!read_registers(stepper, thread) ||
        !usp_start_point_take(&thread->process->start, thread->arch, thread->tid,
                              &thread->registers))
        return false;
    thread->is_stepped = thread->process->space_is_stale = true;
    struct usp_snapshot snapshot = snapshot_of(stepper, thread);
    thread->shadow.current = usp_judge_seed(stepper->judge, &snapshot);
    arrive(stepper, thread);
    return true;
}

static void resume(const struct stepper *stepper, const struct thread *thread, long signal_number)
{
    bool is_seeking = stepper->options->start_function && !thread->process->start.address;
    if (thread->is_stepped && thread->instruction.loads_exclusive && !signal_number &&
        usp_run_atomic_sequence(thread->arch, thread->tid, &thread->registers)) {
        thread->process->has_held_breakpoints = true;
        return;
    }
    ptrace(thread->is_stepped ? PTRACE_SINGLESTEP
           : is_seeking       ? PTRACE_SYSCALL
                              : PTRACE_CONT,
           thread->tid, NULL, signal_number);
}

static int32_t event_tid(int32_t tid)
{
    unsigned long message = 0;
    ptrace(PTRACE_GETEVENTMSG, tid, NULL, &message);
    return (int32_t)message;
}

static void follow_child(struct stepper *stepper, const struct thread *parent)
{
    int32_t tid = event_tid(parent->tid);
    int status;
    if (tid <= 0 ||
        (!hmdel(stepper->unclaimed, tid) &&
         (TEMP_FAILURE_RETRY(waitpid(tid, &status, __WALL)) != tid || !WIFSTOPPED(status))))
        return;
    bool is_thread = usp_proc_process_of(tid) == parent->process->pid;
    struct thread *child = add_thread(stepper, tid, is_thread ? parent->process : NULL);
    if (!is_thread) {
        child->process->start = parent->process->start;
        child->process->start.searched = NULL;
    }
    child->is_stepped = parent->is_stepped;
    if (child->is_stepped && read_registers(stepper, child)) {
        unsigned sp = child->arch->sp;
        if (child->registers.value[sp] == parent->registers.value[sp])
            usp_shadow_copy(&parent->shadow, &child->shadow);
        arrive(stepper, child);
    }
    resume(stepper, child, 0);
}

/* A thread that execs takes its leader's id, so all that is known of it starts afresh. */
static struct thread *follow_exec(struct stepper *stepper, int32_t tid)
{
    int32_t former_tid = event_tid(tid);
    const struct thread *former = hmget(stepper->threads, former_tid);
    bool is_stepped = !stepper->options->start_function || (former && former->is_stepped);
    remove_thread(stepper, former_tid);
    remove_thread(stepper, tid);
    struct thread *thread = add_thread(stepper, tid, NULL);
    thread->is_stepped = is_stepped;
    if (!is_stepped)
        seek_start(stepper, thread);
    else if (read_registers(stepper, thread))
        arrive(stepper, thread);
    return thread;
}

/* Returns whether the trap was ours, and not a SIGTRAP for the program. */
static bool handle_trap(struct stepper *stepper, struct thread *thread)
{
    siginfo_t info = {0};
    ptrace(PTRACE_GETSIGINFO, thread->tid, NULL, &info);
    if (!thread->is_stepped)
        return info.si_code > 0 &&
               (reaches_start(stepper, thread) ||
                (info.si_code == TRAP_BRKPT && thread->process->has_held_breakpoints));
    /* arm64 reports the step over a system call as a signal from nobody. */
    bool is_step = (info.si_code == SI_USER && !info.si_pid) || info.si_code == TRAP_TRACE ||
                   info.si_code == TRAP_BRKPT || info.si_code == ENTERED_HANDLER;
    take_step(stepper, thread, info.si_code == ENTERED_HANDLER);
    return is_step;
}

static void handle_stop(struct stepper *stepper, struct thread *thread, int status)
{
    int event = status >> 16;
    int signal_number = WSTOPSIG(status);
    if (event == PTRACE_EVENT_STOP && signal_number != SIGTRAP) {
        ptrace(PTRACE_LISTEN, thread->tid, NULL, NULL); /* job control has stopped it */
        return;
    }
    if (event == PTRACE_EVENT_EXEC)
        thread = follow_exec(stepper, thread->tid);
    else if (event && event != PTRACE_EVENT_STOP)
        follow_child(stepper, thread);
    else if (signal_number == SYSTEM_CALL_STOP)
        seek_start(stepper, thread);
    bool is_ours = event || signal_number == SYSTEM_CALL_STOP ||
                   (signal_number == SIGTRAP && handle_trap(stepper, thread));
    resume(stepper, thread, is_ours ? 0 : signal_number);
}

static void follow_tasks(struct stepper *stepper)
{
    const struct usp_stepping *options = stepper->options;
    for (uint64_t round = 0; hmlenu(stepper->threads); round++) {
        stepper->result->was_cut_short =
            *options->stop || stepper->findings->step_count >= options->most_steps;
        if (stepper->result->was_cut_short)
            return;
        if (round % PROGRESS_STEPS == 0)
            options->progress(stepper->findings);
        int status;
        int32_t tid = waitpid(-1, &status, __WALL);
        if (tid < 0 && errno != EINTR)
            return;
        struct thread *thread = hmget(stepper->threads, tid);
        if (tid > 0 && !WIFSTOPPED(status)) {
            if (tid == stepper->command_pid)
                stepper->result->command_status = usp_exit_status(status);
            (void)hmdel(stepper->unclaimed, tid);
            remove_thread(stepper, tid);
        } else if (thread) {
            handle_stop(stepper, thread, status);
        } else if (tid > 0) {
            hmput(stepper->unclaimed, tid, true);
        }
    }
}

static void kill_tasks(struct stepper *stepper)
{
    for (size_t i = 0; i < hmlenu(stepper->unclaimed); i++)
        kill(stepper->unclaimed[i].key, SIGKILL);
    while (hmlenu(stepper->threads)) {
        kill(stepper->threads[0].key, SIGKILL);
        remove_thread(stepper, stepper->threads[0].key);
    }
    /* One that still stops was born at the last moment. */
    int status;
    for (int32_t tid; (tid = TEMP_FAILURE_RETRY(waitpid(-1, &status, __WALL))) > 0;)
        if (WIFSTOPPED(status))
            kill(tid, SIGKILL);
}

/* A step costs a fraction when it needs no other CPU woken. */
static void share_one_cpu(int32_t pid)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    sched_setaffinity(pid, sizeof one, &one);
}

bool usp_step_command(struct usp_command *command, const struct usp_stepping *options,
                      struct usp_modules *modules, struct usp_findings *findings,
                      struct usp_stepping_result *result, struct usp_error *error)
{
    const long events = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                        PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL;
    *result = (struct usp_stepping_result){0};
    bool is_traced = ptrace(PTRACE_SEIZE, command->pid, NULL, events) == 0;
    int cause = errno;
    if (is_traced) {
        share_one_cpu(command->pid);
        cause = usp_command_release(command);
    }
    if (cause) {
        usp_command_abandon(command);
        return usp_fail(error, "%s%s", strerror(cause),
                        is_traced ? ""
                                  : " by ptrace: see kernel.yama.ptrace_scope and the container's "
                                    "seccomp profile, and do not run verify under a debugger");
    }
    struct stepper stepper = {.options = options,
                              .modules = modules,
                              .findings = findings,
                              .result = result,
                              .judge = usp_judge_create(findings),
                              .command_pid = command->pid};
    hmdefault(stepper.unclaimed, false); /* hmdel needs a map that exists */
    add_thread(&stepper, command->pid, NULL);
    follow_tasks(&stepper);
    kill_tasks(&stepper);
    hmfree(stepper.threads);
    hmfree(stepper.unclaimed);
    usp_judge_destroy(stepper.judge);
    return true;
}
