#include "os/tracer/leak_check.h"

#include "object/symbols.h"
#include "os/proc.h"

static bool holds_text(const struct usp_object *object, const char *text)
{
    return memmem(object->image.data, object->image.size, text, strlen(text));
}

/* A stripped program keeps the sanitizer's messages, and its malloc for the libraries to call. */
static enum usp_sanitizer find_sanitizer(const struct usp_object *object)
{
    if (!usp_object_symbol_extent(object, "malloc").end ||
        !holds_text(object, "LeakSanitizer has encountered a fatal error"))
        return USP_NO_SANITIZER;
    return holds_text(object, "ASAN_OPTIONS") ? USP_ADDRESS_SANITIZER : USP_LEAK_SANITIZER;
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

bool usp_checks_leaks(struct usp_task_id task, const struct usp_space *space,
                      struct usp_leak_checker **searched)
{
    USP_EACH (mapping, space->mappings) {
        const struct usp_module *module = mapping->module;
        if (module->object && hmgeti(*searched, module) < 0)
            hmput(*searched, module, find_sanitizer(module->object));
        enum usp_sanitizer sanitizer = hmget(*searched, module);
        if (sanitizer)
            return read_option(task, "LSAN_OPTIONS",
                               sanitizer == USP_LEAK_SANITIZER ||
                                   read_option(task, "ASAN_OPTIONS", true));
    }
    return false;
}

/* Unlike a child of fork or vfork, the checker is to end without a signal to its parent. */
bool usp_is_leak_checker(int32_t child)
{
    struct usp_descendant facts;
    return child && usp_proc_descendant(child, &facts) && facts.exit_signal == 0;
}
