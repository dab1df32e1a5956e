/* What a module hands out, which must outlast its contents. See residence.h. */
#include "api/residence.h"
#include "base/lock.h"

struct wanted {
    const struct usp_bytes *kept;
    struct usp_bytes expression;
};

static bool is_wanted(const void *context, uint32_t index)
{
    const struct wanted *wanted = context;
    struct usp_bytes kept = wanted->kept[index];
    return kept.size == wanted->expression.size &&
           !memcmp(kept.data, wanted->expression.data, kept.size);
}

struct usp_bytes usp_residence_keep(const struct usp_module *module, struct usp_bytes expression)
{
    struct usp_residence *residence = usp_residence_of(module);
    USP_HOLD(&residence->module->opening);
    struct usp_intern_set *set = &residence->expression_set;
    struct wanted wanted = {residence->expressions, expression};
    uint32_t hash = usp_hash_bytes(expression.data, expression.size);
    uint32_t index = usp_intern_look_up(set, hash, is_wanted, &wanted);
    if (index != USP_NOT_INTERNED)
        return residence->expressions[index];
    index = (uint32_t)arrlenu(residence->expressions);
    expression.data = usp_arena_copy(&residence->arena, expression.data, expression.size);
    if (!expression.data || !usp_intern_reserve(set) ||
        !USP_TRY_PUT(residence->expressions, expression))
        return (struct usp_bytes){0};
    wanted.kept = residence->expressions;
    usp_intern_find(set, hash, is_wanted, &wanted, index);
    return expression;
}

bool usp_residence_is_lost(const struct usp_module *module)
{
    struct usp_residence *residence = usp_residence_of(module);
    if (module->object && usp_object_is_lost(module->object))
        residence->is_missing = true;
    return residence->is_missing;
}

const char *usp_residence_problem(const struct usp_module *module)
{
    struct usp_residence *residence = usp_residence_of(module);
    if (!residence->is_missing)
        return residence->problem;
    USP_HOLD(&residence->module->opening);
    if (!residence->late_problem)
        residence->late_problem =
            usp_try_format("%s: it has changed, or can no longer be read, since it was loaded",
                           module->identity.path);
    return residence->late_problem;
}
