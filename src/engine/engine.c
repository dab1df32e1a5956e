#include "engine/engine.h"

#define ENGINE(name) extern const struct usp_engine name;
#include "engine/list.inc"
#undef ENGINE

#define ENGINE(name) &(name),
const struct usp_engine *const usp_engines[] = {
#include "engine/list.inc"
    NULL};

const struct usp_engine *usp_engine_named(const char *name)
{
    for (const struct usp_engine *const *engine = usp_engines; *engine; engine++)
        if (!strcmp((*engine)->name, name))
            return *engine;
    return NULL;
}
