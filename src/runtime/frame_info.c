#include "runtime/frame_info.h"

#include <stdatomic.h>

enum {
    LEAST_STALE_SIZE = 256 << 10,
    /* What is in use has to be read again for a new table, so that must be a small part. */
    LEAST_ITEMS_FOR_EACH_IN_USE = 8,
    /* A large program needs many of its frames only now and then, but goes on needing them. */
    IDLE_ROUNDS_FOR_EACH_IN_USE = 8,
};

void usp_frame_infos_deinit(struct usp_frame_infos *infos)
{
    arrfree(infos->items);
    usp_intern_deinit(&infos->set);
    shfree(infos->texts);
    *infos = (struct usp_frame_infos){0};
}

const char *usp_frame_infos_text(struct usp_frame_infos *infos, const char *text)
{
    if (!infos->texts)
        sh_new_arena(infos->texts);
    if (shgeti(infos->texts, text) < 0) {
        shputs(infos->texts, ((__typeof__(*infos->texts)){(char *)text}));
        infos->text_size += strlen(text) + sizeof *infos->texts;
    }
    return shgetp(infos->texts, text)->key;
}

uint32_t usp_frame_infos_add(struct usp_frame_infos *infos, struct usp_frame_info info)
{
    static _Atomic uint64_t last_serial;
    infos->serial = infos->serial ?: ++last_serial;
    info.first_round = info.last_round = infos->round;
    return 1 +
           USP_INTERN(&infos->set, infos->items, info, USP_END_OF(struct usp_frame_info, traits));
}

uint32_t usp_frame_infos_copy(struct usp_frame_infos *infos, const struct usp_frame_infos *from,
                              uint32_t number)
{
    const struct usp_frame_info **chain = NULL;
    for (const struct usp_frame_info *info; (info = usp_frame_info_at(from, number));
         number = info->caller)
        arrput(chain, info);
    uint32_t copied = 0;
    while (arrlenu(chain)) {
        struct usp_frame_info info = *arrpop(chain);
        info.function = info.function ? usp_frame_infos_text(infos, info.function) : NULL;
        info.file = info.file ? usp_frame_infos_text(infos, info.file) : NULL;
        info.caller = copied;
        copied = usp_frame_infos_add(infos, info);
    }
    arrfree(chain);
    return copied;
}

const struct usp_frame_info *usp_frame_infos_use(struct usp_frame_infos *infos, uint32_t number)
{
    if (!usp_frame_info_at(infos, number))
        return NULL;
    struct usp_frame_info *info = &infos->items[number - 1];
    info->last_round = infos->round;
    return info;
}

bool usp_frame_infos_are_stale(struct usp_frame_infos *infos)
{
    size_t count = arrlenu(infos->items);
    /* In a table's first round nothing can have been needed twice. */
    bool has_grown = infos->earlier_count && count > infos->earlier_count;
    infos->earlier_count = count;
    infos->round++;
    if (!has_grown || count * sizeof *infos->items + infos->text_size < LEAST_STALE_SIZE)
        return false;
    /* The longer an info has been in use, the longer it is expected to be needed again. */
    size_t in_use_count = 0;
    USP_EACH (info, infos->items)
        in_use_count +=
            infos->round - info->last_round <=
            (uint64_t)IDLE_ROUNDS_FOR_EACH_IN_USE * (info->last_round - info->first_round);
    return count > LEAST_ITEMS_FOR_EACH_IN_USE * in_use_count;
}
