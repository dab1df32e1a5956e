/* Writes stacks as a debugger does: a heading per thread, and a line per frame or inlined call. */
#include "export/export.h"
#include "profile/escape.h"
#include "profile/summary.h"
#include "walk/stack.h"

#include <inttypes.h>

enum {
    SHORT_ADDRESS_WIDTH = 8,
    LONG_ADDRESS_WIDTH = 12
};

static const char *module_name(const struct usp_profile *profile,
                               const struct usp_location *location)
{
    return basename(profile->strings[profile->modules[location->module].path]);
}

static void print_call(const struct usp_profile *profile, const struct usp_location *location,
                       const struct usp_line *line, FILE *out)
{
    if (line->function) {
        usp_print_text(profile->strings[line->function], out);
    } else if (usp_location_is_of_runtime(location) && !location->traits.execution) {
        fprintf(out, "[unknown %s]", profile->kinds[location->kind]->name);
    } else if (location->module) {
        usp_print_text(module_name(profile, location), out);
        fprintf(out, "+0x%" PRIx64, location->address);
    } else {
        fputs("[unknown]", out);
    }
    if (line->file) {
        fputs(" at ", out);
        usp_print_text(profile->strings[line->file], out);
        if (line->line)
            fprintf(out, ":%" PRIu32, line->line);
    }
}

/* Returns the frame's lines without their frame numbers. From malloc. */
static char *render_frame(const struct usp_profile *profile, const struct usp_profile_frame *frame,
                          int address_width)
{
    const struct usp_location *location = &profile->locations[frame->location];
    const struct usp_line unknown = {0};
    const struct usp_line *line =
        location->line_count ? &profile->lines[location->first_line] : &unknown;
    char *text;
    size_t size;
    FILE *out = usp_allocated(open_memstream(&text, &size));
    for (uint32_t i = 1; i < location->line_count; i++) {
        fprintf(out, "%-*s ", address_width + 2, "(inlined)");
        print_call(profile, location, line++, out);
        fputs(location->traits.is_approximate ? " (approximate)\n" : "\n", out);
    }
    fprintf(out, "0x%0*" PRIx64 " ", address_width, frame->address);
    print_call(profile, location, line, out);
    const char *mode = usp_location_mode(location, location->line_count);
    if (mode) {
        fprintf(out, " (%s%s%s)", mode, location->traits.is_approximate ? ", approximate" : "",
                location->traits.is_boundary ? ", start of the carrier's frames" : "");
    } else if (line->function) {
        fputs(" in ", out);
        usp_print_text(module_name(profile, location), out);
    }
    fputc('\n', out);
    fclose(out);
    return usp_allocated(text);
}

static void print_heading(const struct usp_profile *profile, const struct usp_trace *trace,
                          FILE *out)
{
    fprintf(out, "Thread %d", trace->tid);
    if (trace->comm) {
        fputs(" (", out);
        usp_print_text(profile->strings[trace->comm], out);
        fputc(')', out);
    }
    if (trace->type) {
        fputs(": ", out);
        usp_print_text(profile->value_types[trace->type].event, out);
    }
    fputc('\n', out);
}

static void print_stack(const struct usp_profile *profile, const struct usp_trace *trace,
                        char *const *rendered, FILE *out)
{
    unsigned number = 0;
    for (usp_id node = trace->stack; node; node = profile->nodes[node].caller) {
        for (const char *line = rendered[profile->nodes[node].frame]; *line;) {
            int length = (int)strcspn(line, "\n") + 1;
            fprintf(out, "  #%-3u %.*s", number++, length, line);
            line += length;
        }
    }
    const char *end = profile->strings[trace->end];
    if (strcmp(end, usp_end_name(USP_END_ROOT)) != 0)
        fprintf(out, "  [incomplete: %s] %s\n", end, usp_explain_end(end));
}

void usp_write_backtraces(struct usp_profile *profile, FILE *out)
{
    int address_width = SHORT_ADDRESS_WIDTH;
    USP_EACH (frame, profile->frames)
        if (frame->address > UINT32_MAX)
            address_width = LONG_ADDRESS_WIDTH;
    /* Threads have most frames in common, so each is rendered once. */
    size_t frame_count = arrlenu(profile->frames);
    USP_AUTO_FREE char **rendered = usp_zalloc(frame_count, sizeof *rendered);
    for (size_t i = 0; i < frame_count; i++)
        rendered[i] = render_frame(profile, &profile->frames[i], address_width);
    USP_EACH (sample, profile->samples) {
        if (sample > profile->samples)
            fputc('\n', out);
        print_heading(profile, &profile->traces[sample->trace], out);
        print_stack(profile, &profile->traces[sample->trace], rendered, out);
    }
    for (size_t i = 0; i < frame_count; i++)
        free(rendered[i]);
}
