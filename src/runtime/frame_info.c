#include "runtime/frame_info.h"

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
    if (shgeti(infos->texts, text) < 0)
        shputs(infos->texts, ((__typeof__(*infos->texts)){(char *)text}));
    return shgetp(infos->texts, text)->key;
}

uint32_t usp_frame_infos_add(struct usp_frame_infos *infos, struct usp_frame_info info)
{
    return 1 +
           USP_INTERN(&infos->set, infos->items, info, USP_END_OF(struct usp_frame_info, traits));
}
