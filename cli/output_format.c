#include "output_format.h"

#include "os/log.h"

#include <strings.h>
#include <unistd.h>

bool output_may_hold_kernel_addresses(const struct usp_output *output,
                                      const struct usp_export *format)
{
    int fd = fileno(output->stream);
    struct stat status;
    bool is_pipe = fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) &&
                   !(status.st_mode & (S_IRGRP | S_IROTH));
    if (is_pipe || isatty(fd))
        return format->kernel_addresses == USP_PRINTS_ADDRESSES;
    return output->is_private && format->kernel_addresses != USP_HIDES_ADDRESSES;
}

bool output_ending_is_supported(const char *path)
{
    static const char *const foreign_endings[] = {
        ".png",        ".jpg",  ".jpeg", ".gif",  ".webp", ".pdf", ".ps",  ".dot", ".csv",
        ".tsv",        ".json", ".xml",  ".yaml", ".yml",  ".md",  ".pb",  ".jfr", ".cpuprofile",
        ".speedscope", ".gz",   ".tgz",  ".bz2",  ".xz",   ".zst", ".lz4", ".zip", ".tar",
    };
    const char *ending = path && !usp_export_for_path(path) ? strrchr(path, '.') : NULL;
    for (size_t i = 0; ending && i < USP_COUNT(foreign_endings); i++) {
        if (strcasecmp(ending, foreign_endings[i]) != 0)
            continue;
        USP_AUTO_FREE char *endings = usp_export_endings();
        usp_say("%s: Unspool writes no %s files; the endings that work are %s", path, ending,
                endings);
        return false;
    }
    return true;
}

static void restrict_output(const void *output, const struct stat *source)
{
    usp_output_restrict(output, source);
}

void guard_sources(struct usp_search_path *search, const struct usp_output *output)
{
    search->will_show = restrict_output;
    search->context = output;
}
