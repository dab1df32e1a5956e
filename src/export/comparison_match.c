#include "export/comparison_match.h"

#include <ctype.h>

enum {
    WHOLE_PATH = 0,
    /* Functions that two files must have in common to be taken for one file under two names. */
    LEAST_COMMON_FUNCTIONS = 2,
};

enum module_part {
    MODULE_PATH,
    MODULE_NAME,
    MODULE_WITHOUT_VERSION,
    NO_MODULE,
};

struct candidate {
    const struct usp_call_info *info;
    enum usp_side side;
    struct candidate *match; /* whose info it takes; NULL while it has no counterpart */
    uint32_t place;
};

/* An entry of an stb_ds string map: the candidates that have a key in common. */
struct group {
    char *key;
    uint32_t counts[USP_SIDE_COUNT];
    struct candidate *last[USP_SIDE_COUNT];
};

struct matcher {
    struct candidate *candidates;
    struct candidate **open; /* without a match so far, though the other side has their name */
    struct group *paths;     /* every file and module */
};

static struct group *join(struct group **groups, const char *key, struct candidate *candidate)
{
    if (!*groups)
        sh_new_arena(*groups);
    if (shgeti(*groups, key) < 0)
        shputs(*groups, (struct group){.key = (char *)key});
    struct group *group = shgetp(*groups, key);
    group->counts[candidate->side]++;
    group->last[candidate->side] = candidate;
    return group;
}

static bool is_pair(const struct group *group)
{
    return group->counts[USP_BEFORE] == 1 && group->counts[USP_AFTER] == 1;
}

static bool is_on_both_sides(struct group *groups, const char *key)
{
    const struct group *group = groups ? shgetp_null(groups, key) : NULL;
    return group && group->counts[USP_BEFORE] && group->counts[USP_AFTER];
}

/* The later side's module and file are the ones shown. */
static void match_pair(const struct group *pair)
{
    pair->last[USP_BEFORE]->match = pair->last[USP_AFTER]->match = pair->last[USP_AFTER];
}

static void drop_matched(struct matcher *matcher)
{
    size_t kept = 0;
    USP_EACH (each, matcher->open)
        if (!(*each)->match)
            matcher->open[kept++] = *each;
    if (matcher->open)
        arrsetlen(matcher->open, kept);
}

/* Returns the last `count` components of a path. */
static const char *tail_of(const char *path, int count)
{
    const char *start = count == WHOLE_PATH ? path : path + strlen(path);
    while (start > path && (start[-1] != '/' || --count))
        start--;
    return start;
}

/* From malloc. Without its version, libssl.so.1.1 is the same as libssl.so.3. */
static char *module_text(const char *path, enum module_part part)
{
    char *text = usp_strdup(part == NO_MODULE ? "" : part == MODULE_PATH ? path : basename(path));
    char *out = text;
    for (const char *next = text; *next; next++)
        if (part != MODULE_WITHOUT_VERSION || !(isdigit((uint8_t)*next) || strchr(".-", *next)))
            *out++ = *next;
    *out = '\0';
    return text;
}

static const char *kind_of(const struct usp_call_info *info)
{
    return info->frame_kind ? info->frame_kind->name : "";
}

/* Two paths cannot be one file in two builds if either profile has both. */
static bool are_apart(const struct matcher *matcher, const struct group *pair)
{
    const struct usp_call_info *a = pair->last[USP_BEFORE]->info;
    const struct usp_call_info *b = pair->last[USP_AFTER]->info;
    const char *first = *a->file ? a->file : a->module;
    const char *second = *a->file ? b->file : b->module;
    return *first && *second && strcmp(first, second) != 0 &&
           (is_on_both_sides(matcher->paths, first) || is_on_both_sides(matcher->paths, second));
}

/* Groups the open candidates by name, kind, and these parts of their paths. */
static struct group *group_by(const struct matcher *matcher, int components, enum module_part part)
{
    struct group *groups = NULL;
    USP_EACH (each, matcher->open) {
        const struct usp_call_info *info = (*each)->info;
        USP_AUTO_FREE char *module = module_text(info->module, part);
        USP_AUTO_FREE char *key = usp_format("%s\n%s\n%s\n%s", info->name, kind_of(info), module,
                                             components < 0 ? "" : tail_of(info->file, components));
        join(&groups, key, *each);
    }
    return groups;
}

static void match_by_paths(struct matcher *matcher, int components, enum module_part part)
{
    struct group *groups = group_by(matcher, components, part);
    for (ptrdiff_t i = 0; i < shlen(groups); i++)
        if (is_pair(&groups[i]) && !are_apart(matcher, &groups[i]))
            match_pair(&groups[i]);
    shfree(groups);
    drop_matched(matcher);
}

/* From malloc. */
static char *files_of(const struct group *pair)
{
    return usp_format("%s\n%s", pair->last[USP_BEFORE]->info->file,
                      pair->last[USP_AFTER]->info->file);
}

/* Matches the functions of a file that has another name now, such as old.py and new.py. */
static void match_renamed_files(struct matcher *matcher)
{
    struct group *names = group_by(matcher, -1, NO_MODULE);
    struct group *renames = NULL;
    struct group **pairs = NULL;
    for (ptrdiff_t i = 0; i < shlen(names); i++) {
        if (!is_pair(&names[i]) || are_apart(matcher, &names[i]))
            continue;
        USP_AUTO_FREE char *files = files_of(&names[i]);
        join(&renames, files, names[i].last[USP_BEFORE]);
        arrput(pairs, &names[i]);
    }
    USP_EACH (pair, pairs) {
        USP_AUTO_FREE char *files = files_of(*pair);
        if (shgetp(renames, files)->counts[USP_BEFORE] >= LEAST_COMMON_FUNCTIONS)
            match_pair(*pair);
    }
    arrfree(pairs);
    shfree(renames);
    shfree(names);
    drop_matched(matcher);
}

/* Folded stacks have nothing but names. */
static bool is_bare(const struct usp_call_info *info)
{
    return !*info->file && !*info->module &&
           (!info->frame_kind || info->frame_kind == &usp_standard_kinds[USP_KIND_NATIVE]);
}

static bool may_be(const struct usp_call_info *vague, const struct usp_call_info *info)
{
    return is_bare(vague) || (*info->file && !strcmp(kind_of(vague), kind_of(info)));
}

/*
 * A function without a file stands for all of its name that its side cannot tell apart, so those
 * of the other side become one too.
 */
static void match_without_files(struct matcher *matcher)
{
    struct group *vague = NULL;
    USP_EACH (each, matcher->open)
        if (!*(*each)->info->file)
            join(&vague, (*each)->info->name, *each);
    USP_EACH (each, matcher->open) {
        struct candidate *candidate = *each;
        const struct group *group = vague ? shgetp_null(vague, candidate->info->name) : NULL;
        struct candidate *other = group ? group->last[!candidate->side] : NULL;
        if (!other || candidate->match || !may_be(other->info, candidate->info))
            continue;
        other->match = other->match ?: candidate;
        candidate->match = other->match;
    }
    shfree(vague);
}

static void list_candidates(struct matcher *matcher, const struct usp_call_tree *sides)
{
    for (int side = 0; side < USP_SIDE_COUNT; side++)
        USP_EACH (info, sides[side].infos)
            arrput(matcher->candidates, ((struct candidate){.info = info, .side = side}));
    struct group *names = NULL;
    USP_EACH (candidate, matcher->candidates) {
        join(&names, candidate->info->name, candidate);
        join(&matcher->paths, candidate->info->file, candidate);
        join(&matcher->paths, candidate->info->module, candidate);
    }
    USP_EACH (candidate, matcher->candidates)
        if (candidate->info->kind >= USP_CALL_INCOMPLETE &&
            is_on_both_sides(names, candidate->info->name))
            arrput(matcher->open, candidate);
    shfree(names);
}

struct usp_call_info *usp_match_functions(const struct usp_call_tree sides[USP_SIDE_COUNT],
                                          uint32_t *places[USP_SIDE_COUNT])
{
    static const int components[] = {WHOLE_PATH, 6, 4, 3, 2, 1};
    struct matcher matcher = {0};
    list_candidates(&matcher, sides);
    for (size_t i = 0; i < USP_COUNT(components); i++)
        for (enum module_part part = MODULE_PATH; part <= NO_MODULE; part++)
            match_by_paths(&matcher, components[i], part);
    match_renamed_files(&matcher);
    match_without_files(&matcher);

    struct usp_call_info *infos = NULL;
    arrput(infos, sides[USP_AFTER].infos[0]);
    for (int side = 0; side < USP_SIDE_COUNT; side++)
        places[side] = usp_zalloc(arrlenu(sides[side].infos), sizeof **places);
    USP_EACH (candidate, matcher.candidates) {
        struct candidate *shown = candidate->match ?: candidate;
        if (!shown->place && shown->info->kind != USP_CALL_ALL) {
            shown->place = (uint32_t)arrlenu(infos);
            arrput(infos, *shown->info);
        }
        places[candidate->side][candidate->info - sides[candidate->side].infos] = shown->place;
    }
    arrfree(matcher.candidates);
    arrfree(matcher.open);
    shfree(matcher.paths);
    return infos;
}
