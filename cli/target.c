#include "target.h"

#include "cli.h"

#include "base/alloc.h"
#include "source/proc.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    QUIET_WAIT_MS = 1000,
    GRACE_MS = 4000
};

/* Returns a descriptor for them, and the mask that a command should get. */
static int catch_stop_signals(sigset_t *old_mask)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 &&
        hangup.sa_handler != SIG_IGN) /* as nohup leaves it */
        sigaddset(&stops, SIGHUP);
    sigset_t blocked = stops;
    sigaddset(&blocked, SIGPIPE); /* these two become write errors */
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, old_mask);
    return signalfd(-1, &stops, SFD_CLOEXEC);
}

int target_prepare(struct target *target, char **argv, pid_t pid)
{
    sigset_t old_mask;
    struct usp_error error;
    *target = (struct target){.argv = argv, .signal_fd = catch_stop_signals(&old_mask)};
    if (argv && !usp_command_prepare(&target->command, argv, &old_mask, &error))
        return fail("%s", error.message);
    signal(SIGCHLD, SIG_DFL); /* or an inherited SIG_IGN would lose the command's status */
    target->pid = argv ? target->command.pid : usp_proc_process_of(pid);
    if (!target->pid)
        return fail("there is no process %d", pid);
    target->exit_fd = pidfd_open(target->pid, 0);
    if (target->exit_fd >= 0 && target->signal_fd >= 0)
        return STATUS_SUCCESS;
    say("cannot watch process %d: %s", target->pid, strerror(errno));
    target_abandon(target);
    return STATUS_FAILURE;
}

int target_start(struct target *target)
{
    int cause = target->argv ? usp_command_release(&target->command) : 0;
    if (!cause)
        return STATUS_SUCCESS;
    return fail("cannot run %s: %s", target->argv[0], strerror(cause));
}

void target_abandon(struct target *target)
{
    if (target->argv)
        usp_command_abandon(&target->command);
}

/* Reaches what Ctrl-C would: the command, and its descendants that share our process group. */
static void signal_command(const struct target *target, struct usp_tasks *tasks, int signal_number)
{
    if (!target->argv)
        return;
    kill(target->pid, signal_number);
    for (size_t i = 0; i < hmlenu(tasks->threads); i++) {
        pid_t tid = tasks->threads[i].key;
        const struct usp_thread *thread = &tasks->threads[i].value;
        if (tid > 0 && tid == thread->process->pid && !thread->exit_number && tid != target->pid &&
            tid != getpid() && getpgid(tid) == getpgrp())
            kill(tid, signal_number);
    }
}

void target_pass_signal(struct target *target, struct usp_tasks *tasks)
{
    struct signalfd_siginfo received;
    /* The terminal signals the whole group itself. */
    if (read(target->signal_fd, &received, sizeof received) == sizeof received &&
        received.ssi_code != SI_KERNEL)
        signal_command(target, tasks, (int)received.ssi_signo);
}

void target_dismiss(struct target *target, struct usp_tasks *tasks)
{
    signal_command(target, tasks, SIGTERM);
}

int target_wait(struct target *target, bool dismissed)
{
    if (!target->argv)
        return STATUS_SUCCESS;
    struct pollfd events[] = {{target->exit_fd, POLLIN, 0}, {target->signal_fd, POLLIN, 0}};
    if (poll(events, 1, QUIET_WAIT_MS) == 0) {
        say("waiting for %s to end; Ctrl-C kills it", target->argv[0]);
        poll(events, USP_COUNT(events), dismissed ? GRACE_MS : -1);
        if (!events[0].revents)
            kill(target->pid, SIGKILL);
    }
    int status = 0;
    waitpid(target->pid, &status, 0);
    return dismissed ? STATUS_SUCCESS : usp_exit_status(status);
}

char *target_title(const struct target *target)
{
    if (!target->argv) {
        char comm[USP_COMM_SIZE];
        usp_proc_comm((struct usp_task_id){target->pid, target->pid}, comm);
        return usp_format("%s (process %d)", comm, target->pid);
    }
    char *title;
    size_t size;
    FILE *out = usp_allocated(open_memstream(&title, &size));
    for (char **word = target->argv; *word; word++)
        fprintf(out, "%s%s", word == target->argv ? "" : " ", *word);
    fclose(out);
    return usp_allocated(title);
}
