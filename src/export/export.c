#include "export/export.h"

#include "export/flame_page.h"
#include "export/page_traces.h"
#include "profile/recording.h"
#include "profile/summary.h"

#include <strings.h>

void usp_note_weighted_shares(struct usp_profile *profile)
{
    if (usp_profile_has_uneven_periods(profile))
        usp_profile_note(profile, "the samples' periods are uneven; shares are weighted by period, "
                                  "so they do not follow the numbers of samples");
}

void usp_write_page(struct usp_profile *profile, const struct usp_search_path *source_search,
                    FILE *out)
{
    usp_note_weighted_shares(profile);
    struct usp_summary summary = {0};
    usp_summary_add(&summary, profile);
    USP_AUTO_FREE char *text = usp_summary_long_text(&summary);
    usp_summary_deinit(&summary);
    USP_AUTO_FREE char *losses = usp_losses_text(profile, "");
    struct usp_call_tree tree;
    usp_page_tree_init(&tree, profile);
    struct usp_flame_page page = {.title = profile->strings[profile->title],
                                  .summary = text,
                                  .losses = losses,
                                  .filters = profile->strings[profile->filters],
                                  .tree = &tree,
                                  .profile = profile,
                                  .source_search = source_search};
    usp_flame_page_write(&page, out);
    usp_call_tree_deinit(&tree);
}

void usp_write_html(struct usp_profile *profile, FILE *out)
{
    usp_write_page(profile, &(struct usp_search_path){0}, out);
}

static void write_recording(struct usp_profile *profile, FILE *out)
{
    usp_recording_begin(out);
    usp_recording_append(profile, out);
    usp_recording_end(out);
}

static const struct usp_export exports[] = {
    {"text", {".txt"}, USP_COUNTS_SAMPLES, usp_write_text, USP_PRINTS_ADDRESSES},
    {"folded",
     {".folded", ".collapsed"},
     USP_COUNTS_SAMPLES,
     usp_write_folded,
     USP_PRINTS_ADDRESSES},
    {"html", {".html", ".htm"}, USP_USES_SAMPLES, usp_write_html, USP_HIDES_ADDRESSES},
    {"svg", {".svg"}, USP_COUNTS_SAMPLES, usp_write_svg, USP_HIDES_ADDRESSES},
    {"jsonl", {".jsonl"}, USP_LISTS_SAMPLES, usp_write_jsonl, USP_PRINTS_ADDRESSES},
    {"pprof",
     {".pprof", ".pb.gz", ".pprof.gz"},
     USP_COUNTS_SAMPLES,
     usp_write_pprof,
     USP_HIDES_ADDRESSES},
    {"otlp", {".otlp"}, USP_COUNTS_SAMPLES, usp_write_otlp, USP_HIDES_ADDRESSES},
    {"firefox", {".firefox.json"}, USP_USES_SAMPLES, usp_write_firefox, USP_HIDES_ADDRESSES},
    {"usp", {".usp"}, USP_LISTS_SAMPLES, write_recording, USP_STORES_ADDRESSES},
};

const struct usp_export *usp_export_named(const char *name)
{
    for (size_t i = 0; i < USP_COUNT(exports); i++)
        if (!strcmp(exports[i].name, name))
            return &exports[i];
    return NULL;
}

const struct usp_export *usp_export_for_path(const char *path)
{
    const char *end = path + strlen(path);
    for (size_t i = 0; i < USP_COUNT(exports); i++)
        for (const char *const *known = exports[i].endings; *known; known++)
            if (strlen(*known) <= strlen(path) && !strcasecmp(*known, end - strlen(*known)))
                return &exports[i];
    return NULL;
}

char *usp_export_names(void)
{
    char *text;
    size_t size;
    FILE *out = usp_allocated(open_memstream(&text, &size));
    for (size_t i = 0; i < USP_COUNT(exports); i++)
        fprintf(out, "%s%s", usp_list_separator(i, USP_COUNT(exports)), exports[i].name);
    fclose(out);
    return usp_allocated(text);
}

char *usp_export_endings(void)
{
    char *text;
    size_t size;
    FILE *out = usp_allocated(open_memstream(&text, &size));
    for (size_t i = 0; i < USP_COUNT(exports); i++)
        fprintf(out, "%s%s", i ? ", " : "", exports[i].endings[0]);
    fclose(out);
    return usp_allocated(text);
}
