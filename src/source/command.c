#include "source/command.h"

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

bool usp_command_prepare(struct usp_command *command, const struct usp_command_options *options,
                         struct usp_error *error)
{
    const char *name = options->argv[0];
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return usp_fail(error, "cannot start %s: %s", name, strerror(errno));
    *command = (struct usp_command){fork(), ends[0]};
    if (command->pid == 0) {
        close(ends[0]);
        run_when_released(ends[1], options);
    }
    if (command->pid < 0) {
        usp_fail(error, "cannot start %s: %s", name, strerror(errno));
        close(ends[0]);
    }
    close(ends[1]);
    return command->pid > 0;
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
