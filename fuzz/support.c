#include "fuzz.h"

#include "export/export.h"
#include "export/view.h"
#include "profile/merge.h"

#include <sys/mman.h>
#include <unistd.h>

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

int fuzz_file_of(struct usp_bytes bytes)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    FUZZ_CHECK(pwrite(fd, bytes.data, bytes.size, 0) == (ssize_t)bytes.size);
    return fd;
}

/* The profile is merged with itself first, as the files of one report are. */
static void write_views(const struct usp_profile *profile, FILE *out)
{
    static const char *const names[] = {"tree", "callers", "callees", "lines", "waits", "threads"};
    struct usp_merger merger = {0};
    usp_merger_add(&merger, profile);
    usp_merger_add(&merger, profile);
    struct usp_profile *whole = usp_merger_finish(&merger);
    struct usp_patterns functions = {0};
    arrput(functions.texts, "a");
    struct usp_view_options options = {.rows = 20, .functions = &functions};
    for (size_t i = 0; i < USP_COUNT(names); i++)
        usp_write_view(whole, usp_view_named(names[i]), &options, out);
    usp_patterns_deinit(&functions);
    usp_profile_destroy(whole);
}

void fuzz_export(struct usp_profile *profile, size_t number)
{
    static const char *const names[] = {"text",  "folded", "html",    "jsonl",
                                        "pprof", "otlp",   "firefox", "usp"};
    FILE *out = fopen("/dev/null", "we");
    usp_export_named(names[number % USP_COUNT(names)])->write(profile, out);
    if (number % USP_COUNT(names) == 0)
        write_views(profile, out);
    fclose(out);
}
