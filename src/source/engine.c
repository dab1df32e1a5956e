#include "source/engine.h"

const struct usp_engine *const usp_engines[] = {&usp_ebpf_engine, &usp_perf_engine,
                                                &usp_ptrace_engine, NULL};
const struct usp_engine *const usp_script_engines[] = {&usp_ebpf_engine, &usp_ptrace_engine,
                                                       &usp_perf_engine, NULL};

const struct usp_engine *usp_engine_named(const char *name)
{
    for (const struct usp_engine *const *engine = usp_engines; *engine; engine++)
        if (!strcmp((*engine)->name, name))
            return *engine;
    return NULL;
}
