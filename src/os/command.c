#include "os/command.h"

#include "os/tracer/pause.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STATUS_NOT_RUN = 127,
    STATUS_SIGNALLED = 128
};

static _Noreturn void run_when_released(int gate, const struct usp_command_options *options)
{
    char go;
    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1) {
        sigprocmask(SIG_SETMASK, &options->signal_mask, NULL);
        if (!options->prints_to_stderr || dup2(STDERR_FILENO, STDOUT_FILENO) >= 0)
            execvp(options->argv[0], options->argv);
        int cause = errno;
        send(gate, &cause, sizeof cause, MSG_NOSIGNAL);
    }
    _exit(STATUS_NOT_RUN);
}

struct launch {
    const struct usp_command_options *options;
    int ends[2];
};

/* Runs in the tracer. The child first sends its pid, which Unspool cannot get from this fork. */
static int32_t start_child(void *context)
{
    const struct launch *launch = context;
    close(launch->ends[0]);
    pid_t pid = fork();
    if (pid == 0) {
        pid = getpid();
        send(launch->ends[1], &pid, sizeof pid, MSG_NOSIGNAL);
        run_when_released(launch->ends[1], launch->options);
    }
    return USP_MAX(pid, 0);
}

static bool start_under_tracer(struct usp_command *command, struct launch *launch,
                               struct usp_error *error)
{
    bool has_tracer = usp_pauser_start(launch->options->pauser, start_child, launch, error);
    close(launch->ends[1]);
    return has_tracer && (TEMP_FAILURE_RETRY(read(command->gate, &command->pid,
                                                  sizeof command->pid)) == sizeof command->pid ||
                          usp_fail(error, "cannot start %s: fork failed", *launch->options->argv));
}

static bool start_directly(struct usp_command *command, const struct launch *launch,
                           struct usp_error *error)
{
    command->pid = fork();
    if (command->pid == 0) {
        close(launch->ends[0]);
        run_when_released(launch->ends[1], launch->options);
    }
    if (command->pid < 0)
        usp_fail(error, "cannot start %s: %s", *launch->options->argv, strerror(errno));
    close(launch->ends[1]);
    return command->pid > 0;
}

bool usp_command_prepare(struct usp_command *command, const struct usp_command_options *options,
                         struct usp_error *error)
{
    struct launch launch = {.options = options};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, launch.ends) != 0)
        return usp_fail(error, "cannot start %s: %s", *options->argv, strerror(errno));
    command->gate = launch.ends[0];
    if (options->pauser ? start_under_tracer(command, &launch, error)
                        : start_directly(command, &launch, error))
        return true;
    close(command->gate);
    return false;
}

int usp_command_release(struct usp_command *command)
{
    int cause = 0;
    if (send(command->gate, "", 1, MSG_NOSIGNAL) != 1 ||
        TEMP_FAILURE_RETRY(read(command->gate, &cause, sizeof cause)) < 0)
        cause = errno;
    if (!cause)
        close(command->gate);
    return cause;
}

void usp_command_abandon(struct usp_command *command)
{
    close(command->gate);
    waitpid(command->pid, NULL, 0);
}

int usp_exit_status(int wait_status)
{
    return WIFSIGNALED(wait_status) ? STATUS_SIGNALLED + WTERMSIG(wait_status)
                                    : WEXITSTATUS(wait_status);
}
