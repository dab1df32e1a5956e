#include "os/log.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "profile/escape.h"

#include <stdatomic.h>
#include <unistd.h>

enum {
    FIRST_PROGRESS_NS = 500000000,
    PROGRESS_INTERVAL_NS = 200000000
};

static atomic_bool progress_shown;

void usp_clear_progress(void)
{
    if (atomic_exchange(&progress_shown, false))
        fputs("\r\033[K", stderr);
}

void usp_show_progress(const char *format, ...)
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

void usp_say_list(const char *format, va_list arguments)
{
    USP_AUTO_FREE char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    USP_AUTO_FREE char *printable = usp_printable(usp_allocated(text));
    usp_clear_progress();
    fprintf(stderr, "unspool: %s\n", printable);
}

void usp_say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    usp_say_list(format, arguments);
    va_end(arguments);
}

void usp_say_summary(const struct usp_summary *summary)
{
    USP_AUTO_FREE char *text = usp_summary_text(summary);
    usp_clear_progress();
    fprintf(stderr, "unspool: %s", text);
}
