#include "source/tracer/leak_check.h"

#include "object/symbols.h"
#include "source/proc.h"

bool usp_space_checks_leaks(const struct usp_space *space, struct usp_leak_checker **searched)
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

/* Unlike a child of fork or vfork, the checker is to end without a signal to its parent. */
int32_t usp_leak_checker_of(struct usp_task_id task)
{
    struct usp_descendant child;
    int32_t pid = usp_proc_newest_child(task);
    return pid && usp_proc_descendant(pid, &child) && child.exit_signal == 0 ? pid : 0;
}
