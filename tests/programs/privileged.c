/*
 * usage: privileged COUNT PROGRAM
 * Runs PROGRAM, a set-user-id copy of this one, COUNT times. Ends with status 1 if one of those
 * runs lacks its privilege, its name or its arguments.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* So many make the exec outlast a period, so that a pause falls into it. */
enum {
    ARGUMENT_COUNT = 100000
};

static int check_own_start(int argc, char **argv)
{
    char name[16];
    prctl(PR_GET_NAME, name);
    return geteuid() == getuid() || argc != ARGUMENT_COUNT || strcmp(argv[argc - 1], "word") != 0 ||
           strcmp(name, "copy") != 0 || !getenv("HANDED_ON");
}

int main(int argc, char **argv)
{
    static char *arguments[ARGUMENT_COUNT + 1];
    if (argc != 3)
        return check_own_start(argc, argv);
    for (size_t i = 0; i < ARGUMENT_COUNT; i++)
        arguments[i] = "word";
    int wrong_count = 0;
    for (int left = atoi(argv[1]); left > 0; left--) {
        if (fork() == 0)
            _exit(execve(argv[2], arguments, (char *[]){"HANDED_ON=1", NULL}));
        int status;
        wait(&status);
        wrong_count += status != 0;
    }
    printf("%d wrong\n", wrong_count);
    return wrong_count != 0;
}
