#include "process/leak_check.h"

#include "object/symbols.h"
#include "os/proc.h"

enum sanitizer {
    NOT_SEARCHED,
    NO_SANITIZER,
    LEAK_SANITIZER,    /* on its own */
    ADDRESS_SANITIZER, /* which includes it */
};

static bool holds_text(const struct usp_object *object, const char *text)
{
    return memmem(object->image.data, object->image.size, text, strlen(text));
}

/* A stripped program keeps the sanitizer's messages, and its malloc for the libraries to call. */
static enum sanitizer find_sanitizer(const struct usp_object *object)
{
    if (!usp_object_symbol_extent(object, "malloc").end ||
        !holds_text(object, "LeakSanitizer has encountered a fatal error"))
        return NO_SANITIZER;
    return holds_text(object, "ASAN_OPTIONS") ? ADDRESS_SANITIZER : LEAK_SANITIZER;
}

/* The last mention of the option in the variable counts. With none, this returns `is_on`. */
static bool read_option(struct usp_task_id task, const char *variable, bool is_on)
{
    static const char option[] = "detect_leaks=";
    USP_AUTO_FREE char *options = usp_proc_environment_variable(task, variable);
    for (const char *rest = options; rest && (rest = strstr(rest, option));) {
        rest += strlen(option);
        is_on = *rest != '0' && *rest != 'n' && *rest != 'f'; /* 0, no or false */
    }
    return is_on;
}

bool usp_checks_leaks(const struct usp_thread *thread)
{
    struct usp_task_id task = thread->id;
    USP_EACH (mapping, thread->process->space.mappings) {
        struct usp_module_state *state = usp_module_state(mapping->module);
        if (mapping->module->object && state->sanitizer == NOT_SEARCHED)
            state->sanitizer = find_sanitizer(mapping->module->object);
        enum sanitizer sanitizer = state->sanitizer;
        if (sanitizer > NO_SANITIZER)
            return read_option(task, "LSAN_OPTIONS",
                               sanitizer == LEAK_SANITIZER ||
                                   read_option(task, "ASAN_OPTIONS", true));
    }
    return false;
}
