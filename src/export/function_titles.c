#include "export/function_titles.h"

#include "profile/escape.h"

enum {
    MOST_PARTS = 3 /* of a path's end; after that the whole path is shown */
};

struct use {
    char *key;
    uint32_t value;
};

static const char *last_parts(const char *path, int count)
{
    const char *start = path + strlen(path);
    while (start > path && (start[-1] != '/' || --count))
        start--;
    return start;
}

/* Each level of detail says more than the one before, from 1 up. From malloc; NULL past the last.
 */
static char *title_at(const struct usp_call_info *info, int level)
{
    const char *place = *info->file ? info->file : info->module;
    const char *language = info->frame_kind->language;
    if (level <= MOST_PARTS)
        return usp_format("%s (%s)", info->name, *place ? last_parts(place, level) : language);
    if (level == MOST_PARTS + 1)
        return usp_format("%s (%s in %s)", info->name, basename(info->file),
                          *info->module ? basename(info->module) : language);
    if (level == MOST_PARTS + 2)
        return usp_format("%s (%s in %s, %s)", info->name, info->file, info->module, language);
    return NULL;
}

/* Gives the next title to each function whose title is not unique. Returns whether any changed. */
static bool refine(const struct usp_call_tree *tree, char **titles, int level)
{
    struct use *uses = NULL;
    sh_new_arena(uses);
    for (size_t i = 0; i < arrlenu(titles); i++) {
        uint32_t count = shget(uses, titles[i]) + (tree->infos[i].frame_kind != NULL);
        shput(uses, titles[i], count);
    }
    bool has_changed = false;
    for (size_t i = 0; i < arrlenu(titles); i++) {
        bool is_shared = tree->infos[i].frame_kind && shget(uses, titles[i]) > 1;
        char *title = is_shared ? title_at(&tree->infos[i], level) : NULL;
        if (title) {
            free(titles[i]);
            titles[i] = title;
            has_changed = true;
        }
    }
    shfree(uses);
    return has_changed;
}

char **usp_function_titles(const struct usp_call_tree *tree)
{
    char **titles = NULL;
    USP_EACH (info, tree->infos)
        arrput(titles, usp_strdup(info->name));
    for (int level = 1; refine(tree, titles, level);)
        level++;
    USP_EACH (title, titles) {
        USP_AUTO_FREE char *raw = *title;
        *title = usp_printable(raw);
    }
    return titles;
}

void usp_function_titles_free(char **titles)
{
    USP_EACH (title, titles)
        free(*title);
    arrfree(titles);
}

void usp_note_path(struct usp_path_use **paths, const char *path)
{
    for (int count = 1; count <= MOST_PARTS; count++) {
        const char *end = last_parts(path, count);
        ptrdiff_t known = shgeti(*paths, end);
        if (known < 0)
            shput(*paths, end, path);
        else if ((*paths)[known].value != path)
            (*paths)[known].value = NULL;
    }
}

const char *usp_short_path(struct usp_path_use *paths, const char *path)
{
    for (int count = 1; count <= MOST_PARTS; count++)
        if (shget(paths, last_parts(path, count)))
            return last_parts(path, count);
    return path;
}
