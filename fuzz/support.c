#include "fuzz.h"

#include "export/export.h"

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

void fuzz_export(struct usp_profile *profile, size_t number)
{
    static const char *const names[] = {"text",  "folded", "html",    "jsonl",
                                        "pprof", "otlp",   "firefox", "usp"};
    FILE *out = fopen("/dev/null", "we");
    usp_export_named(names[number % USP_COUNT(names)])->write(profile, out);
    fclose(out);
}
