#include "starve.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unspool/common.h>

/* The loader allocates before AddressSanitizer is ready. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))
#define REPLACEMENT EARLY __attribute__((visibility("default")))

enum {
    MOST_NOTED = 64 << 20,
    DESCRIPTORS_COUNTED = 64,
};

static struct {
    size_t first_to_fail; /* counted from 1; 0 while the truth is taken down */
    bool fails_for_good;
    size_t count;
    bool is_in_call;
    bool is_repeat;
    bool has_failed; /* in this call */
    const char *call;
    size_t noted_before_call;
    size_t noted;
} run;

static uint8_t truth[MOST_NOTED];
static size_t truth_size;

struct holdings {
    size_t heap; /* in blocks, or under AddressSanitizer in bytes */
    size_t mapped;
    size_t descriptors;
};

static struct holdings held;

EARLY static bool must_fail(void)
{
    if (!run.is_in_call || run.is_repeat)
        return false;
    run.count++;
    if (!run.first_to_fail || run.count < run.first_to_fail ||
        (run.count > run.first_to_fail && !run.fails_for_good))
        return false;
    run.has_failed = true;
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-*,cert-*): the names are glibc's and ASan's
 */
#define REAL(type, name, ...)                                                                      \
    type __libc_##name(__VA_ARGS__);                                                               \
    __attribute__((weak)) type __interceptor_##name(__VA_ARGS__)
#define CALL_REAL(name, ...) (__interceptor_##name ?: __libc_##name)(__VA_ARGS__)

REAL(void *, malloc, size_t);
REAL(void *, calloc, size_t, size_t);
REAL(void *, realloc, void *, size_t);
REAL(void *, memalign, size_t, size_t);
REAL(void, free, void *);
__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void);

EARLY static void *counted(void *block)
{
    held.heap += block != NULL;
    return block;
}

REPLACEMENT void *malloc(size_t size)
{
    return must_fail() ? NULL : counted(CALL_REAL(malloc, size));
}

REPLACEMENT void *calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : counted(CALL_REAL(calloc, count, size));
}

REPLACEMENT void *realloc(void *block, size_t size)
{
    if (must_fail())
        return NULL;
    held.heap -= block != NULL;
    return counted(CALL_REAL(realloc, block, size));
}

REPLACEMENT void *aligned_alloc(size_t alignment, size_t size)
{
    return must_fail() ? NULL : counted(CALL_REAL(memalign, alignment, size));
}

REPLACEMENT int posix_memalign(void **block, size_t alignment, size_t size)
{
    return (*block = aligned_alloc(alignment, size)) ? 0 : ENOMEM;
}

REPLACEMENT void free(void *block)
{
    held.heap -= block != NULL;
    CALL_REAL(free, block);
}

REPLACEMENT void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    long mapping =
        must_fail() ? -1 : syscall(SYS_mmap, address, size, protection, flags, fd, offset);
    held.mapped += mapping == -1 || (flags & MAP_FIXED) ? 0 : size;
    return (void *)mapping;
}

REPLACEMENT int munmap(void *address, size_t size)
{
    held.mapped -= size;
    return (int)syscall(SYS_munmap, address, size);
}

/* The libraries create no files, so there is no mode. */
REPLACEMENT int open(const char *path, int flags, ...)
{
    return must_fail() ? -1 : (int)syscall(SYS_openat, AT_FDCWD, path, flags, 0600);
}

REPLACEMENT ssize_t pread(int fd, void *out, size_t size, off_t offset)
{
    return must_fail() ? -1 : syscall(SYS_pread64, fd, out, size, offset);
}

static struct holdings holdings(void)
{
    struct holdings now = held;
    if (__sanitizer_get_current_allocated_bytes)
        now.heap = __sanitizer_get_current_allocated_bytes();
    for (int fd = 0; fd < DESCRIPTORS_COUNTED; fd++)
        now.descriptors += fcntl(fd, F_GETFD) >= 0;
    return now;
}
/* NOLINTEND(bugprone-reserved-identifier,readability-*,cert-*) */

__attribute__((noreturn)) static void fail(const char *what)
{
    run.is_in_call = false;
    errx(1, "with allocation %zu failing%s: %s, at%s %s", run.first_to_fail,
         run.fails_for_good ? " and all after it" : "", what, run.is_repeat ? " the repeat of" : "",
         run.call);
}

static void check_holdings(struct holdings before)
{
    struct holdings after = holdings();
    if (after.heap != before.heap)
        fail("memory leaked");
    if (after.mapped != before.mapped)
        fail("a mapping leaked");
    if (after.descriptors != before.descriptors)
        fail("a descriptor leaked");
}

void starve_note(const void *bytes, size_t size)
{
    if (!size)
        return;
    if (size > MOST_NOTED - run.noted)
        fail("the scenario notes too much");
    if (!run.first_to_fail)
        memcpy(truth + run.noted, bytes, size);
    else if (run.noted + size > truth_size || memcmp(truth + run.noted, bytes, size) != 0)
        fail("the answer is wrong");
    run.noted += size;
}

void starve_note_text(const char *text)
{
    STARVE_NOTE(text != NULL);
    starve_note(text, text ? strlen(text) + 1 : 0);
}

void starve_begin_call(const char *text)
{
    run.call = text;
    run.noted_before_call = run.noted;
    run.is_repeat = run.has_failed;
    run.has_failed = false;
    run.is_in_call = true;
}

bool starve_end_call(int status)
{
    run.is_in_call = false;
    if (status != USP_ERROR_NO_MEMORY) {
        run.has_failed = false;
        STARVE_NOTE(status);
        return true;
    }
    if (!run.has_failed)
        fail("it says that memory ran out, which is not so");
    run.noted = run.noted_before_call;
    return false;
}

static void start_run(size_t first_to_fail, bool fails_for_good)
{
    run = (__typeof__(run)){.first_to_fail = first_to_fail, .fails_for_good = fails_for_good};
}

size_t starve(void (*scenario)(void *context), void *context)
{
    /* The first run lets the C library make what it keeps. */
    for (int i = 0; i < 2; i++) {
        start_run(0, false);
        scenario(context);
    }
    truth_size = run.noted;
    size_t count = run.count;
    struct holdings before = holdings();
    for (size_t i = 0; i < 2 * count; i++) {
        start_run(i / 2 + 1, i % 2);
        scenario(context);
        if (run.noted != truth_size)
            fail("answers are missing");
        run.call = "the end";
        check_holdings(before);
    }
    return count;
}

void starve_compare(void (*scenario)(void *context), void *first, void *second)
{
    start_run(0, false);
    scenario(first);
    truth_size = run.noted;
    start_run(SIZE_MAX, false);
    scenario(second);
    if (run.noted != truth_size)
        fail("answers are missing");
}

size_t starve_until_it_succeeds(int (*call)(void))
{
    struct holdings before = holdings();
    for (size_t failures = 0;; failures++) {
        start_run(failures + 1, false);
        starve_begin_call("the call");
        int status = call();
        run.is_in_call = false;
        if (status == USP_OK && !run.has_failed)
            return failures;
        if (status != USP_ERROR_NO_MEMORY || !run.has_failed)
            fail("the status is wrong");
        check_holdings(before);
    }
}
