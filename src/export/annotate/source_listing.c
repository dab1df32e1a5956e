/* Lists a function's source lines. */
#include "export/annotate/listing.h"
#include "export/frame_source.h"

enum {
    MOST_LINES_SHOWN_WHOLE = 80,
    CONTEXT = 3, /* lines on each side of a sampled one */
    FARTHEST_DEFINITION = 500,
};

/* The sampled lines of one file. */
struct rows {
    const struct usp_line_tally *first;
    const struct usp_line_tally *end;
    const struct usp_source *source;
};

static void print_line(const struct usp_listing *listing, const struct usp_source *source,
                       uint64_t line, const struct usp_sums *tally)
{
    const char *text = line <= arrlenu(source->lines) ? source->lines[line - 1] : "";
    usp_listing_print_tally(listing, tally);
    fprintf(listing->out, "%6u%s%s\n", (unsigned)line, *text ? "  " : "", text);
}

static bool may_define(const char *line, const char *word)
{
    if (!*line || !*word || line[strlen(line) - 1] == ';')
        return false;
    for (const char *at = line; (at = strstr(at, word)); at++) {
        const char *after = at + strlen(word);
        after += strspn(after, " ");
        if ((at == line || strchr(" *&:.", at[-1])) &&
            (*after ? strchr("(<[=", *after) : strstr(line, "def ")))
            return true;
    }
    return false;
}

static size_t indent_of(const char *line)
{
    return *line ? strspn(line, " ") : SIZE_MAX;
}

/*
 * Samples and debug information tell only where a function's statements are. Its definition is
 * sought above them, and its end by the indentation below them.
 */
static struct usp_range whole_span(const struct usp_listing *listing, const char **lines,
                                   struct usp_range known)
{
    USP_AUTO_FREE char *word =
        usp_function_word(listing->profile->strings[listing->function->name]);
    struct usp_range span = known;
    while (span.start && span.start <= arrlenu(lines) && !may_define(lines[span.start - 1], word))
        span.start = span.start + FARTHEST_DEFINITION > known.start ? span.start - 1 : 0;
    if (!span.start || span.start > arrlenu(lines))
        return (struct usp_range){USP_MAX(known.start, CONTEXT + 1) - CONTEXT, known.end + CONTEXT};
    size_t indent = indent_of(lines[span.start - 1]);
    if (span.end - span.start > 1 && span.end - 1 <= arrlenu(lines) &&
        indent_of(lines[span.end - 2]) <= indent)
        return span;
    while (span.end <= arrlenu(lines) && indent_of(lines[span.end - 1]) > indent)
        span.end++;
    const char *next = span.end <= arrlenu(lines) ? lines[span.end - 1] : "";
    const char *text = next + strspn(next, " ");
    span.end += indent_of(next) == indent && (*text == '}' || !strcmp(text, "end"));
    return span;
}

static void print_rows(const struct usp_listing *listing, struct rows rows, struct usp_range span)
{
    uint64_t line_count = arrlenu(rows.source->lines);
    bool is_whole = listing->options->shows_all || span.end - span.start <= MOST_LINES_SHOWN_WHOLE;
    uint64_t context = is_whole ? line_count : CONTEXT;
    uint64_t last = USP_MIN(span.end - 1, line_count);
    while (last && !*rows.source->lines[last - 1])
        last--;
    uint64_t next = span.start;
    uint64_t reach = span.start; /* the definition's line is always shown */
    for (const struct usp_line_tally *row = rows.first;; row++) {
        uint64_t stop = row < rows.end ? row->line : USP_MAX(last + 1, next);
        for (; next < stop && next <= USP_MIN(reach, last); next++)
            print_line(listing, rows.source, next, NULL);
        uint64_t resume = row < rows.end || is_whole ? stop - USP_MIN(context, stop) : stop;
        if (resume > next + 1 && next <= last)
            usp_listing_print_gap(listing, resume - next, "line");
        for (next = resume > next + 1 ? resume : next; next < stop && next <= last; next++)
            print_line(listing, rows.source, next, NULL);
        if (row == rows.end)
            return;
        print_line(listing, rows.source, row->line, &row->tally);
        next = stop + 1;
        reach = stop + context;
    }
}

static void list_file(const struct usp_listing *listing, struct rows rows, struct usp_range known)
{
    const struct usp_profile *profile = listing->profile;
    const struct usp_line_tally *last = rows.end - 1;
    const struct usp_location *location = &profile->locations[last->location];
    const struct usp_source *source = rows.source = usp_frame_source(
        listing->sources, profile, location, &profile->lines[location->first_line + last->depth]);
    const char *path = source->path ?: profile->strings[last->file];
    fputc('\n', listing->out);
    if (source->state == USP_SOURCE_MISSING)
        usp_listing_say(listing, "Note: %s %s; --source-dir gives a folder to look in.", path,
                        source->remark);
    else if (source->state == USP_SOURCE_CHANGED)
        usp_listing_say(listing, "Warning: %s %s. Samples may stand beside the wrong lines.", path,
                        source->remark);
    else if (source->remark)
        usp_listing_say(listing, "Note: %s %s.", path, source->remark);
    else if (strcmp(path, profile->strings[listing->function->file]) != 0)
        usp_listing_say(listing, "From %s:", path);
    usp_listing_print_heading(listing, "  line");

    struct usp_range span = {rows.first->line, (uint64_t)last->line + 1};
    if (last->file == listing->function->file && known.end)
        span = (struct usp_range){USP_MIN(span.start, known.start), USP_MAX(span.end, known.end)};
    print_rows(listing, rows, whole_span(listing, source->lines, span));
}

void usp_list_source(const struct usp_listing *listing, struct usp_range known)
{
    const struct usp_line_tally *lines = listing->tally.lines;
    uint64_t unplaced_weight = 0;
    bool has_lines = false;
    for (size_t i = 0, end; i < arrlenu(lines); i = end) {
        end = i + 1;
        if (!lines[i].file || !lines[i].line) {
            unplaced_weight = usp_add_weights(unplaced_weight, lines[i].tally.weight);
            continue;
        }
        while (end < arrlenu(lines) && lines[end].file == lines[i].file)
            end++;
        list_file(listing, (struct rows){lines + i, lines + end, NULL}, known);
        has_lines = true;
    }
    double whole = (double)USP_MAX(listing->tally.whole.weight, 1);
    if (!has_lines)
        usp_listing_say(
            listing, "Note: the profile has no source lines for it%s.",
            listing->function->kind == USP_KIND_NATIVE && listing->function->module_path
                ? "; either the program lacks debug information (-g), or the profile was made "
                  "without lines, as by --no-inline or by perf script without -F +srcline"
                : "");
    else if (unplaced_weight)
        usp_listing_say(listing, "Note: %.1f%% of it has no line.",
                        USP_MIN(100.0 * (double)unplaced_weight / whole, 100.0));
    if (has_lines && listing->tally.approximate_weight)
        usp_listing_say(listing, "Note: for %.1f%% of it, the runtime knows only a nearby line.",
                        100.0 * (double)listing->tally.approximate_weight / whole);
}
