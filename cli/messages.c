#include "cli.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "export/escape.h"

#include <stdarg.h>
#include <unistd.h>

enum {
    FIRST_PROGRESS_NS = 500000000,
    PROGRESS_INTERVAL_NS = 200000000
};

static bool progress_shown;

void clear_progress(void)
{
    if (progress_shown)
        fputs("\r\033[K", stderr);
    progress_shown = false;
}

void show_progress(const char *format, ...)
{
    static uint64_t due_ns;
    uint64_t now_ns = usp_now_ns();
    if (!due_ns)
        due_ns = isatty(STDERR_FILENO) ? now_ns + FIRST_PROGRESS_NS : UINT64_MAX;
    if (now_ns < due_ns)
        return;
    due_ns = now_ns + PROGRESS_INTERVAL_NS;
    char line[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\r\033[Kunspool: %s\r", line);
    progress_shown = true;
}

static void say_list(const char *format, va_list arguments)
{
    USP_AUTO_FREE char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    USP_AUTO_FREE char *printable = usp_printable(usp_allocated(text));
    clear_progress();
    fprintf(stderr, "unspool: %s\n", printable);
}

#define SAY_ARGUMENTS(format)                                                                      \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        say_list(format, arguments);                                                               \
        va_end(arguments);                                                                         \
    } while (0)

void say(const char *format, ...)
{
    SAY_ARGUMENTS(format);
}

void say_misuse(const struct verb *verb, const char *format, ...)
{
    SAY_ARGUMENTS(format);
    fprintf(stderr, "See 'unspool %s --help'.\n", verb->name);
}
