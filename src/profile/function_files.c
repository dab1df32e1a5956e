/*
 * Lines are of one function if they are of one body: the code that starts at one address, or the
 * inlined copies that one source file calls. Each body takes the file that most of its lines are
 * in, since an optimiser leaves a few that are a caller's or a callee's. Bodies of the same name
 * and file are one function.
 */
#include "profile/function_files.h"

#include "base/patterns.h"

#define NONE UINT32_MAX
#define SEVERAL (UINT32_MAX - 1)

/* All the functions of one name in one module. */
struct name {
    usp_id text;
    usp_id module_path;
    uint32_t kind;
    uint32_t candidate_count;
    uint32_t only_function; /* its candidate, among those that have a file; NONE or SEVERAL */
    usp_id module_with_lines;
};

/* A file that has lines of a name. */
struct candidate {
    uint32_t name;
    usp_id plain_path;
    usp_id file;
    uint32_t score; /* the most lines that one body has in it */
    uint32_t owner; /* a better candidate whose bodies reach into this one; NONE or SEVERAL */
    bool is_fragment;
};

struct body {
    uint64_t start;
    uint32_t name;
    usp_id module;
    usp_id calling_file;
    usp_id callback_file;
    uint32_t best; /* candidate */
    bool has_known_start;
};

/* The lines that a body has in a candidate. */
struct share {
    uint32_t body;
    uint32_t candidate;
    uint32_t count;
};

struct finder {
    const struct usp_profile *profile;
    struct usp_profile *paths; /* only its strings are used: the plain paths */
    struct name *names;
    struct candidate *candidates;
    struct body *bodies;
    struct share *shares;
    struct usp_intern_set name_set, candidate_set, body_set, share_set;
    usp_id *plain_paths; /* by string; 0 if not yet known */
    struct {
        uint32_t candidate;
        uint32_t body_plus_one;
    } * lines;
};

/* Each source file that includes a header may spell its path differently: "a/../inc/b.h". */
static usp_id plain_path_of(struct finder *finder, usp_id file)
{
    if (!file || finder->plain_paths[file])
        return finder->plain_paths[file];
    USP_AUTO_FREE char *copy = usp_strdup(finder->profile->strings[file]);
    USP_AUTO_FREE char *plain = usp_zalloc(strlen(copy) + 2, 1);
    char *end = plain;
    for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
        if (!strcmp(part, ".."))
            end = memrchr(plain, '/', (size_t)(end - plain)) ?: plain;
        else if (*part && strcmp(part, ".") != 0)
            end = stpcpy(stpcpy(end, "/"), part);
    }
    *end = '\0';
    return finder->plain_paths[file] = usp_profile_string(finder->paths, *plain ? plain : "/");
}

static void add_candidate(struct finder *finder, const struct usp_location *location, size_t index)
{
    const struct usp_profile *profile = finder->profile;
    const struct usp_line *line = &profile->lines[index];
    usp_id path =
        usp_location_is_of_runtime(location) ? 0 : profile->modules[location->module].path;
    /* Ruby gives a method in C the file of whoever calls it. */
    usp_id file = location->traits.execution == USP_EXECUTION_STUB ? 0 : line->file;
    struct name name = {line->function, path, location->kind, 0, NONE, NONE};
    struct candidate candidate = {
        .name = USP_INTERN(&finder->name_set, finder->names, name, USP_END_OF(struct name, kind)),
        .plain_path = plain_path_of(finder, file),
        .file = file,
        .owner = NONE};
    size_t count = arrlenu(finder->candidates);
    finder->lines[index].candidate =
        USP_INTERN(&finder->candidate_set, finder->candidates, candidate,
                   USP_END_OF(struct candidate, plain_path));
    finder->names[candidate.name].candidate_count += arrlenu(finder->candidates) > count;
}

static void place_body(struct finder *finder, const struct usp_location *location, size_t index,
                       struct body *body)
{
    const struct usp_profile *profile = finder->profile;
    size_t outermost = location->first_line + location->line_count - 1;
    body->module = location->module;
    if (index == outermost || !profile->lines[index + 1].file) {
        body->start = location->function_start ?: (uint64_t)(location - profile->locations);
        return;
    }
    body->calling_file = plain_path_of(finder, profile->lines[index + 1].file);
    /* A header's code can call a different static function for each file that includes it. */
    usp_id file = plain_path_of(finder, profile->lines[index].file);
    if (file != body->calling_file && file == plain_path_of(finder, profile->lines[outermost].file))
        body->callback_file = file;
}

/* A script's frames give the function's own file, and Java's names say all without one. */
static void add_to_body(struct finder *finder, const struct usp_location *location, size_t index)
{
    const struct usp_profile *profile = finder->profile;
    struct share share = {.candidate = finder->lines[index].candidate};
    struct candidate *candidate = &finder->candidates[share.candidate];
    if (finder->names[candidate->name].candidate_count < 2 ||
        profile->kinds[location->kind]->names_need_file)
        return;
    struct body body = {.name = candidate->name, .best = share.candidate};
    if (!usp_location_is_of_runtime(location))
        place_body(finder, location, index, &body);
    share.body =
        USP_INTERN(&finder->body_set, finder->bodies, body, USP_END_OF(struct body, callback_file));
    finder->bodies[share.body].has_known_start |=
        location->function_start && location->function_start != location->address;
    finder->lines[index].body_plus_one = share.body + 1;
    uint32_t id =
        USP_INTERN(&finder->share_set, finder->shares, share, USP_END_OF(struct share, candidate));
    if (!candidate->score)
        candidate->is_fragment =
            usp_matches_any("*.inc *.def *.in", profile->strings[candidate->file]);
    candidate->score = USP_MAX(candidate->score, ++finder->shares[id].count);
}

/* This is a total order, so following owners cannot go round in a circle. */
static bool is_better(const struct finder *finder, uint32_t left, uint32_t right)
{
    const struct candidate *a = &finder->candidates[left];
    const struct candidate *b = &finder->candidates[right];
    if (!a->file || !b->file)
        return a->file;
    if (a->is_fragment != b->is_fragment)
        return b->is_fragment;
    const char **strings = finder->paths->strings;
    return a->score != b->score ? a->score > b->score
                                : strcmp(strings[a->plain_path], strings[b->plain_path]) < 0;
}

static void claim(uint32_t *slot, uint32_t candidate)
{
    *slot = *slot == NONE || *slot == candidate ? candidate : SEVERAL;
}

static void choose_files(struct finder *finder)
{
    enum {
        MOST_HOPS = 16
    };
    USP_EACH (share, finder->shares)
        if (is_better(finder, share->candidate, finder->bodies[share->body].best))
            finder->bodies[share->body].best = share->candidate;
    USP_EACH (share, finder->shares) {
        struct candidate *candidate = &finder->candidates[share->candidate];
        if (candidate->file && share->candidate != finder->bodies[share->body].best)
            claim(&candidate->owner, finder->bodies[share->body].best);
    }
    /* A body that was sampled only in a file that another reaches into is a copy of that one. */
    USP_EACH (body, finder->bodies) {
        for (int i = 0; i < MOST_HOPS && finder->candidates[body->best].owner < SEVERAL; i++)
            body->best = finder->candidates[body->best].owner;
        if (finder->candidates[body->best].file) {
            claim(&finder->names[body->name].only_function, body->best);
            finder->names[body->name].module_with_lines = body->module;
        }
    }
    /* A body with no lines is the name's only function, unless it is known to be other code. */
    USP_EACH (body, finder->bodies) {
        const struct name *name = &finder->names[body->name];
        if (!finder->candidates[body->best].file && name->only_function < SEVERAL &&
            !(body->has_known_start && body->module == name->module_with_lines))
            body->best = name->only_function;
    }
}

static void visit_lines(struct finder *finder,
                        void (*visit)(struct finder *, const struct usp_location *, size_t))
{
    USP_EACH (location, finder->profile->locations)
        for (size_t i = 0; i < location->line_count; i++)
            visit(finder, location, location->first_line + i);
}

struct usp_function_file *usp_function_files(const struct usp_profile *profile)
{
    size_t count = arrlenu(profile->lines);
    struct finder finder = {.profile = profile, .paths = usp_profile_create(false)};
    finder.plain_paths = usp_zalloc(arrlenu(profile->strings), sizeof *finder.plain_paths);
    finder.lines = usp_zalloc(count + 1, sizeof *finder.lines);
    visit_lines(&finder, add_candidate);
    if (finder.candidates)
        visit_lines(&finder, add_to_body);
    if (finder.candidates && finder.bodies && finder.names)
        choose_files(&finder);

    struct usp_function_file *files = usp_zalloc(count + 1, sizeof *files);
    for (size_t i = 0; finder.candidates && i < count; i++) {
        uint32_t own = finder.lines[i].candidate;
        uint32_t body = finder.lines[i].body_plus_one;
        uint32_t chosen = finder.bodies && body ? finder.bodies[body - 1].best : own;
        usp_id file = finder.candidates[chosen].file;
        files[i] =
            (struct usp_function_file){file, chosen == own && (file || !profile->lines[i].file)};
    }

    arrfree(finder.names);
    arrfree(finder.candidates);
    arrfree(finder.bodies);
    arrfree(finder.shares);
    usp_intern_deinit(&finder.name_set);
    usp_intern_deinit(&finder.candidate_set);
    usp_intern_deinit(&finder.body_set);
    usp_intern_deinit(&finder.share_set);
    usp_profile_destroy(finder.paths);
    free(finder.plain_paths);
    free(finder.lines);
    return files;
}
