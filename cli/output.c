#include "output.h"

#include "cli.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static FILE *open_beside(struct output *output, const char *path, const struct stat *existing)
{
    if (existing && access(path, W_OK) != 0)
        return NULL;
    output->path = existing ? realpath(path, NULL) : usp_strdup(path);
    if (!output->path)
        return NULL;
    char *temporary_path = usp_format("%s.XXXXXX", output->path);
    int fd = mkostemp(temporary_path, O_CLOEXEC);
    if (fd < 0) {
        free(temporary_path);
        return NULL;
    }
    output->temporary_path = temporary_path;
    mode_t mask = umask(0);
    umask(mask);
    fchmod(fd, existing ? existing->st_mode & ACCESSPERMS : DEFFILEMODE & ~mask);
    return fdopen(fd, "w");
}

bool output_open(struct output *output, const char *path)
{
    static char buffer[1 << 16];
    struct stat status;
    *output = (struct output){.name = path};
    if (!path || !strcmp(path, "-"))
        *output = (struct output){.stream = stdout, .name = "standard output"};
    else if (stat(path, &status) != 0)
        output->stream = open_beside(output, path, NULL);
    else if (S_ISREG(status.st_mode) && strncmp(path, "/dev/", strlen("/dev/")) != 0)
        output->stream = open_beside(output, path, &status);
    else
        output->stream = fopen(path, "we");
    if (!output->stream) {
        say("cannot write %s: %s", path, strerror(errno));
        output_discard(output);
        return false;
    }
    setvbuf(output->stream, buffer, _IOFBF, sizeof buffer);
    return true;
}

bool output_publish(struct output *output)
{
    if (fflush(output->stream) != 0 || ferror(output->stream) ||
        (output->temporary_path && rename(output->temporary_path, output->path) != 0)) {
        say("cannot write %s: %s", output->name, strerror(errno));
        return false;
    }
    free(output->temporary_path);
    output->temporary_path = NULL;
    return true;
}

bool output_finish(struct output *output)
{
    bool written = output_publish(output);
    output_discard(output);
    return written;
}

void output_discard(struct output *output)
{
    if (output->stream && output->stream != stdout)
        fclose(output->stream);
    if (output->temporary_path)
        unlink(output->temporary_path);
    free(output->temporary_path);
    free(output->path);
    *output = (struct output){.name = output->name};
}

void print_summary(const struct usp_summary *summary)
{
    USP_AUTO_FREE char *text = usp_summary_text(summary);
    clear_progress();
    fprintf(stderr, "unspool: %s", text);
}
