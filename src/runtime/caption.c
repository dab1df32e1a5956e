#include "runtime/caption.h"

void usp_captions_deinit(struct usp_captions *captions)
{
    arrfree(captions->items);
    usp_intern_deinit(&captions->set);
    shfree(captions->texts);
    *captions = (struct usp_captions){0};
}

const char *usp_captions_text(struct usp_captions *captions, const char *text)
{
    if (!captions->texts)
        sh_new_arena(captions->texts);
    if (shgeti(captions->texts, text) < 0)
        shputs(captions->texts, ((__typeof__(*captions->texts)){(char *)text}));
    return shgetp(captions->texts, text)->key;
}

uint32_t usp_captions_add(struct usp_captions *captions, struct usp_caption caption)
{
    return 1 + USP_INTERN(&captions->set, captions->items, caption, sizeof caption);
}
