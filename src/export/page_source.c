#include "export/page_source.h"

#include "base/alloc.h"
#include "export/frame_source.h"
#include "export/page_json.h"
#include "profile/function_files.h"

enum {
    CONTEXT_LINES = 3, /* before and after a sampled line */
    MOST_BYTES = 1 << 20,
    MOST_BYTES_OF_FILE = 64 << 10,
    BYTES_PER_LINE = 8, /* beside its text */
    /* These bound the time that is spent in looking for files. */
    MOST_SAMPLED_LINES = 50000,
    MOST_FILES = 2000,
};

struct hot_location {
    usp_id id;
    uint64_t weight;
};

/* The call tree's strings are the profile's, so equal strings have the same address. */
struct function {
    const char *name;
    const char *file;
    const char *module; /* of native code only */
};

struct file {
    const struct usp_source *key;
    bool *is_shown; /* by line, from 0 */
    size_t size;
};

struct excerpts {
    struct usp_sources *sources;
    const struct usp_function_file *homes; /* by line */
    struct file *files;                    /* stb_ds maps */
    struct {
        struct function key;
        size_t value; /* 1 + an index in `files` */
    } * functions;
    size_t size;
};

static int hottest_first(const void *left, const void *right)
{
    const struct hot_location *a = left, *b = right;
    if (a->weight != b->weight)
        return a->weight < b->weight ? 1 : -1;
    return (a->id > b->id) - (a->id < b->id);
}

/* Returns all locations, by the weight of the stacks that they are in. From malloc. */
static struct hot_location *rank_locations(const struct usp_profile *profile)
{
    size_t count = arrlenu(profile->locations);
    struct hot_location *ranking = usp_zalloc(count + 1, sizeof *ranking);
    USP_AUTO_FREE uint64_t *weights = usp_zalloc(arrlenu(profile->nodes), sizeof *weights);
    USP_EACH (trace, profile->traces) {
        const struct usp_trace *waker = usp_trace_waker(profile, trace);
        weights[trace->stack] = usp_add_weights(weights[trace->stack], trace->weight);
        if (waker)
            weights[waker->stack] = usp_add_weights(weights[waker->stack], trace->weight);
    }
    for (size_t i = arrlenu(profile->nodes); i-- > 1;) {
        const struct usp_node *node = &profile->nodes[i];
        usp_id id = profile->frames[node->frame].location;
        weights[node->caller] = usp_add_weights(weights[node->caller], weights[i]);
        ranking[id] = (struct hot_location){id, usp_add_weights(ranking[id].weight, weights[i])};
    }
    qsort(ranking, count, sizeof *ranking, hottest_first);
    return ranking;
}

static void add_excerpt(struct excerpts *excerpts, struct file *file, size_t line)
{
    const char **lines = file->key->lines;
    size_t first = line - USP_MIN(line, CONTEXT_LINES + 1);
    size_t end = USP_MIN(line + CONTEXT_LINES, arrlenu(lines));
    size_t size = 0;
    for (size_t i = first; i < end; i++)
        size += file->is_shown[i] ? 0 : strlen(lines[i]) + BYTES_PER_LINE;
    if (excerpts->size + size > MOST_BYTES || file->size + size > MOST_BYTES_OF_FILE)
        return;
    excerpts->size += size;
    file->size += size;
    for (size_t i = first; i < end; i++)
        file->is_shown[i] = true;
}

static void add_line(struct excerpts *excerpts, const struct usp_profile *profile,
                     const struct usp_location *location, const struct usp_line *line)
{
    const struct usp_source *source = usp_frame_source(excerpts->sources, profile, location, line);
    if (hmgeti(excerpts->files, source) < 0) {
        struct file file = {source, usp_zalloc(arrlenu(source->lines) + 1, sizeof(bool)), 0};
        hmputs(excerpts->files, file);
    }
    size_t index = (size_t)hmgeti(excerpts->files, source);
    usp_id home = excerpts->homes[line - profile->lines].file;
    struct function function = {profile->strings[line->function], profile->strings[home], NULL};
    if (location->kind == USP_KIND_NATIVE)
        function.module = profile->strings[profile->modules[location->module].path];
    /* One file may go by several paths, of which not all lead anywhere. */
    if (source->path || !hmget(excerpts->functions, function))
        hmput(excerpts->functions, function, 1 + index);
    add_excerpt(excerpts, &excerpts->files[index], line->line);
}

static void choose_excerpts(struct excerpts *excerpts, const struct usp_profile *profile)
{
    USP_AUTO_FREE struct hot_location *ranking = rank_locations(profile);
    size_t count = 0;
    for (const struct hot_location *hot = ranking; hot->weight; hot++) {
        const struct usp_location *location = &profile->locations[hot->id];
        for (uint32_t i = 0; i < location->line_count; i++) {
            const struct usp_line *line = &profile->lines[location->first_line + i];
            if (count >= MOST_SAMPLED_LINES || hmlenu(excerpts->files) >= MOST_FILES)
                return;
            if (line->line && line->file && excerpts->homes[location->first_line + i].holds_line) {
                add_line(excerpts, profile, location, line);
                count++;
            }
        }
    }
}

static void write_file(const struct file *file, FILE *out)
{
    const struct usp_source *source = file->key;
    fputs("{\"remark\":", out);
    usp_page_text(source->remark ?: "", out);
    fprintf(out, ",\"hasChanged\":%s,\"excerpts\":[",
            source->state == USP_SOURCE_CHANGED ? "true" : "false");
    const char *separator = "";
    for (size_t first = 0, end; first < arrlenu(source->lines); first = end + 1) {
        for (end = first; file->is_shown[end];)
            end++;
        if (end == first)
            continue;
        fprintf(out, "%s\n[%zu,", separator, first + 1);
        usp_page_texts(source->lines + first, end - first, out);
        fputs("]", out);
        separator = ",";
    }
    fputs("]}", out);
}

void usp_page_write_source(const struct usp_flame_page *page, FILE *out)
{
    USP_AUTO_FREE struct usp_function_file *homes = usp_function_files(page->profile);
    struct excerpts excerpts = {
        .homes = homes, .sources = usp_profile_sources(page->profile, *page->source_search)};
    choose_excerpts(&excerpts, page->profile);
    fputs(",\n\"source\":{\"files\":[", out);
    for (size_t i = 0; i < hmlenu(excerpts.files); i++) {
        fputs(i ? ",\n" : "\n", out);
        write_file(&excerpts.files[i], out);
        free(excerpts.files[i].is_shown);
    }
    fputs("]", out);
    usp_page_list_begin("labels", out);
    USP_EACH (info, page->tree->infos) {
        bool is_native = info->frame_kind == page->profile->kinds[USP_KIND_NATIVE];
        struct function function = {info->name, info->file, is_native ? info->module : NULL};
        usp_page_list_add(hmget(excerpts.functions, function), out);
    }
    usp_page_list_end(out);
    fputs("}", out);
    hmfree(excerpts.files);
    hmfree(excerpts.functions);
    usp_sources_destroy(excerpts.sources);
}
