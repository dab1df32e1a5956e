/*
 * usage: holder COMMAND...
 * Runs the command until it has printed a line and its threads sleep. Then it becomes their tracer,
 * so that nobody else can stop them, prints the process's id, and waits for its own input to end.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <unistd.h>

static bool sleeps(pid_t tid)
{
    char text[512];
    snprintf(text, sizeof text, "/proc/%d/stat", tid);
    FILE *file = fopen(text, "r");
    if (!file)
        return true;
    bool is_asleep = !fgets(text, sizeof text, file) || strstr(text, ") S ");
    fclose(file);
    return is_asleep;
}

static bool seize(pid_t tid)
{
    return ptrace(PTRACE_SEIZE, tid, 0, 0) == 0;
}

static bool for_all_threads(pid_t pid, bool (*test)(pid_t))
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *folder = opendir(path);
    bool holds = true;
    for (struct dirent *entry; (entry = readdir(folder));)
        holds &= !atoi(entry->d_name) || test(atoi(entry->d_name));
    closedir(folder);
    return holds;
}

int main(int argc, char **argv)
{
    int ends[2];
    char byte = 0;
    if (argc < 2 || pipe(ends))
        return 2;
    pid_t pid = fork();
    if (!pid) {
        dup2(ends[1], STDOUT_FILENO);
        execvp(argv[1], argv + 1);
        _exit(127);
    }
    close(ends[1]);
    while (byte != '\n')
        if (read(ends[0], &byte, 1) != 1)
            return 1;
    for (int in_a_row = 0; in_a_row < 5; usleep(10000))
        in_a_row = for_all_threads(pid, sleeps) ? in_a_row + 1 : 0;
    for_all_threads(pid, seize);
    printf("%d\n", pid);
    fflush(stdout);
    getchar();
    return kill(pid, SIGKILL);
}
