#include "os/helper_process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* The kernel reads the command line from the strings of argv, which lie one after another. */
static void replace_command_line(const char *name)
{
    FILE *file = fopen("/proc/self/cmdline", "re");
    if (!file)
        return;
    size_t size = 0;
    while (fgetc_unlocked(file) != EOF)
        size++;
    fclose(file);
    memset(program_invocation_name, 0, size);
    snprintf(program_invocation_name, size, "%s", name);
}

void usp_become_helper(const char *name, int input, int output)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_NAME, name);
    replace_command_line(name);
    output = fcntl(output, F_DUPFD, STDERR_FILENO + 1); /* so that the next dup2 cannot close it */
    dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    closefrom(STDERR_FILENO);
}
