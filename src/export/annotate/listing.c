#include "export/annotate/listing.h"

#include "profile/escape.h"

#include <inttypes.h>
#include <stdarg.h>

enum {
    SHARE_WIDTH = 7
};

int usp_listing_amount_width(const struct usp_view_event *event)
{
    USP_AUTO_FREE char *heading = NULL;
    size_t size;
    FILE *out = usp_allocated(open_memstream(&heading, &size));
    usp_view_print_amount_heading(event, out);
    fclose(out);
    return (int)size;
}

void usp_listing_print_heading(const struct usp_listing *listing, const char *rest)
{
    fprintf(listing->out, "%*s %*s", SHARE_WIDTH, "self", SHARE_WIDTH, "total");
    usp_view_print_amount_heading(listing->event, listing->out);
    fprintf(listing->out, "  %s\n", rest);
}

static void print_share(const struct usp_listing *listing, uint64_t weight)
{
    double whole = (double)USP_MAX(listing->tally.whole.weight, 1);
    if (weight)
        fprintf(listing->out, "%*.1f%%", SHARE_WIDTH - 1, 100.0 * (double)weight / whole);
    else
        fprintf(listing->out, "%*s", SHARE_WIDTH, "");
}

void usp_listing_print_tally(const struct usp_listing *listing, const struct usp_sums *tally)
{
    print_share(listing, tally ? tally->self_weight : 0);
    fputc(' ', listing->out);
    print_share(listing, tally ? tally->weight : 0);
    if (tally)
        usp_view_print_amount(listing->event, tally->count, tally->weight, listing->out);
    else
        fprintf(listing->out, "%*s", listing->amount_width, "");
    fputs("  ", listing->out);
}

void usp_listing_print_gap(const struct usp_listing *listing, uint64_t count, const char *noun)
{
    if (!count)
        return;
    usp_listing_print_tally(listing, NULL);
    fprintf(listing->out, "   ... %" PRIu64 " %s%s without samples\n", count, noun,
            usp_plural(count));
}

void usp_listing_say(const struct usp_listing *listing, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    USP_AUTO_FREE char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        usp_out_of_memory();
    va_end(arguments);
    usp_print_text(text, listing->out);
    fputc('\n', listing->out);
}
