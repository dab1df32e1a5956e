/* Lists a function's instructions, under the source lines that they come from. */
#include "export/annotate/code.h"
#include "export/frame_source.h"

#include <inttypes.h>

enum {
    MOST_INSTRUCTIONS_SHOWN_WHOLE = 200,
    CONTEXT = 8, /* instructions on each side of a sampled one */
};

static bool has_same_line(const struct usp_code_row *a, const struct usp_code_row *b)
{
    return a->line == b->line && !strcmp(a->file ?: "", b->file ?: "") &&
           !strcmp(a->callee ?: "", b->callee ?: "");
}

static void print_line(const struct usp_listing *listing, const struct usp_code_part *part,
                       const struct usp_code_row *row, bool has_text)
{
    const struct usp_profile *profile = listing->profile;
    const char *text = "";
    if (has_text && row->file == profile->strings[listing->function->file] && row->line) {
        struct usp_line line = {listing->function->name, listing->function->file, 0};
        const struct usp_source *source =
            usp_frame_source(listing->sources, profile, &profile->locations[part->location], &line);
        if (source && source->state != USP_SOURCE_CHANGED && row->line <= arrlenu(source->lines))
            text = source->lines[row->line - 1];
    }
    usp_listing_print_tally(listing, NULL);
    usp_listing_say(listing, "%s:%u%s%s%s%s%s", basename(row->file), row->line, *text ? "  " : "",
                    text + strspn(text, " "), row->callee ? "  [inlined " : "", row->callee ?: "",
                    row->callee ? "]" : "");
}

static void print_instruction(const struct usp_listing *listing,
                              const struct usp_function_code *code,
                              const struct usp_code_part *part, const struct usp_code_row *row)
{
    const char *callee =
        row->sampled_callee ? listing->profile->strings[row->sampled_callee] : NULL;
    const char *target = NULL;
    if (row->target &&
        (row->target == part->addresses.start || !usp_range_holds(part->addresses, row->target))) {
        struct usp_symbol symbols[USP_MAX_INLINED];
        size_t count = usp_symbolize(code->binary->symbolizer, row->target, symbols);
        target = count ? symbols[count - 1].function : NULL;
    }
    usp_listing_print_tally(listing, row->tally.count ? &row->tally : NULL);
    if (target)
        usp_listing_say(listing, "%8" PRIx64 ":  %s <%s>", row->address, row->text, target);
    else if (callee)
        usp_listing_say(listing, "%8" PRIx64 ":  %s  [mostly calls %s]", row->address, row->text,
                        callee);
    else
        usp_listing_say(listing, "%8" PRIx64 ":%s%s", row->address, *row->text ? "  " : "",
                        row->text);
}

static bool is_near_sample(const struct usp_code_row *rows, size_t index)
{
    for (size_t i = index - USP_MIN(index, CONTEXT); i <= index + CONTEXT && i < arrlenu(rows); i++)
        if (rows[i].tally.count)
            return true;
    return false;
}

static void list_part(const struct usp_listing *listing, const struct usp_function_code *code,
                      const struct usp_code_part *part, bool is_whole)
{
    fputc('\n', listing->out);
    usp_listing_say(listing, "%s %s %s:", part->addresses.end ? "Instructions" : "Addresses",
                    part->is_caller ? "inlined in" : "of", listing->profile->strings[part->name]);
    usp_listing_print_heading(listing, " address");
    const struct usp_code_row *last = NULL;
    size_t skipped_count = 0;
    for (size_t i = 0; i < arrlenu(part->rows); i++) {
        const struct usp_code_row *row = &part->rows[i];
        if (!is_whole && !is_near_sample(part->rows, i)) {
            skipped_count++;
            continue;
        }
        usp_listing_print_gap(listing, skipped_count, "instruction");
        if (row->file && (!last || skipped_count || !has_same_line(row, last)))
            print_line(listing, part, row, !last || last->line != row->line);
        print_instruction(listing, code, part, row);
        skipped_count = 0;
        last = row;
    }
    usp_listing_print_gap(listing, skipped_count, "instruction");
}

void usp_list_code(const struct usp_listing *listing, const struct usp_function_code *code)
{
    if (*code->problem.message) {
        fputc('\n', listing->out);
        usp_listing_say(listing, "Note: instructions are missing: %s.", code->problem.message);
    } else if (listing->function->kind == USP_KIND_KERNEL) {
        usp_listing_say(listing, "Note: the kernel's instructions are not read.");
    }
    size_t count = 0;
    USP_EACH (part, code->parts)
        count += arrlenu(part->rows);
    USP_EACH (part, code->parts)
        list_part(listing, code, part,
                  listing->options->shows_all || count <= MOST_INSTRUCTIONS_SHOWN_WHOLE);
}
