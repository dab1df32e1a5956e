#include "source/tracer/leak_check.h"

#include "object/symbols.h"
#include "source/proc.h"

static bool has_sanitizer(const struct usp_space *space, struct usp_leak_checker **searched)
{
    USP_EACH (mapping, space->mappings) {
        const struct usp_module *module = mapping->module;
        if (module->object && hmgeti(*searched, module) < 0)
            hmput(*searched, module,
                  usp_object_symbol_extent(module->object, "__lsan_do_leak_check").end);
        if (hmget(*searched, module))
            return true;
    }
    return false;
}

/* Of the variables that can turn the check off, this one is read by every sanitizer, and last. */
static bool is_turned_off(struct usp_task_id task)
{
    static const char option[] = "detect_leaks=";
    USP_AUTO_FREE char *options = usp_proc_environment_variable(task, "LSAN_OPTIONS");
    const char *value = "";
    for (const char *rest = options; rest && (rest = strstr(rest, option));)
        value = rest += strlen(option);
    return *value == '0';
}

bool usp_checks_leaks(struct usp_task_id task, const struct usp_space *space,
                      struct usp_leak_checker **searched)
{
    return has_sanitizer(space, searched) && !is_turned_off(task);
}

/* Unlike a child of fork or vfork, the checker is to end without a signal to its parent. */
bool usp_is_leak_checker(int32_t child)
{
    struct usp_descendant facts;
    return child && usp_proc_descendant(child, &facts) && facts.exit_signal == 0;
}
