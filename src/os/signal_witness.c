#include "os/signal_witness.h"

#include "os/helper_process.h"

#include <signal.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* systemd and timeout(1) signal the main process first, and the others just after it. */
    GRACE_US = 50000
};

bool usp_take_pending_signal(int signal_number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal_number);
    return sigtimedwait(&set, NULL, &(struct timespec){0}) > 0;
}

static _Noreturn void answer_questions(int socket)
{
    usp_become_helper("usp-witness", socket, socket);
    for (uint8_t signal_number; read(STDIN_FILENO, &signal_number, 1) == 1;) {
        bool has_seen = usp_take_pending_signal(signal_number);
        (void)!write(STDOUT_FILENO, &has_seen, 1);
    }
    _exit(0);
}

bool usp_signal_witness_start(struct usp_signal_witness *witness)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    *witness = (struct usp_signal_witness){fork(), ends[0]};
    if (witness->pid == 0)
        answer_questions(ends[1]);
    close(ends[1]);
    /* Set a timeout, since the witness does not answer while it is stopped. */
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 1},
               sizeof(struct timeval));
    return witness->pid > 0;
}

void usp_signal_witness_stop(struct usp_signal_witness *witness)
{
    if (witness->pid <= 0)
        return;
    /* The witness may have been killed and reaped, and its pid reused. */
    if (waitpid(witness->pid, NULL, WNOHANG) == 0 && kill(witness->pid, SIGKILL) == 0)
        waitpid(witness->pid, NULL, 0);
    close(witness->socket);
    witness->pid = 0;
}

static bool ask(const struct usp_signal_witness *witness, uint8_t signal_number)
{
    uint8_t has_seen = 0;
    return send(witness->socket, &signal_number, 1, MSG_NOSIGNAL) == 1 &&
           recv(witness->socket, &has_seen, 1, 0) == 1 && has_seen;
}

bool usp_signal_witness_saw(const struct usp_signal_witness *witness, int signal_number)
{
    if (ask(witness, (uint8_t)signal_number))
        return true;
    usleep(GRACE_US);
    return ask(witness, (uint8_t)signal_number);
}
