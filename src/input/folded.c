#include "input/folded.h"

#include "base/cursor.h"
#include "base/prefix.h"
#include "input/stack_builder.h"
#include "walk/stack.h"

#include <ctype.h>

static const char blanks[] = " \t\r";

/*
 * Returns the next line from malloc, without a byte order mark or blanks at either end. Any line
 * may have a mark, since files may have been concatenated.
 */
static char *read_line(struct usp_cursor *file)
{
    const uint8_t *end = file->next;
    while (end < file->end && *end != '\n' &&
           (*end != '\r' || (end + 1 < file->end && end[1] == '\n')))
        end++;
    end = end < file->end ? end : NULL;
    struct usp_bytes bytes =
        usp_read_bytes(file, (size_t)((end ? end + 1 : file->end) - file->next));
    char *line = usp_allocated(strndup((const char *)bytes.data, bytes.size - !!end));
    size_t start = usp_prefix_length(line, USP_BYTE_ORDER_MARK);
    start += strspn(line + start, blanks);
    size_t length = strlen(line + start);
    while (length && strchr(blanks, line[start + length - 1]))
        length--;
    memmove(line, line + start, length);
    line[length] = '\0';
    return line;
}

/* Cuts the count off the line. Returns a negative number if there is none. */
static long double take_count(char *line)
{
    char *digits = line + strlen(line);
    while (digits > line && !strchr(blanks, digits[-1]))
        digits--;
    char *end;
    long double count = strtold(digits, &end);
    if (digits == line || !isdigit((unsigned char)*digits) || *end)
        return -1;
    while (digits > line && strchr(blanks, digits[-1]))
        *--digits = '\0';
    return count;
}

/* A line that starts with "#<" is no comment, since some of Ruby's frame names start that way. */
static bool is_blank_or_comment(const char *line)
{
    return !*line || (*line == '#' && line[1] != '<');
}

static bool ends_in_count(const char *line)
{
    USP_AUTO_FREE char *copy = usp_strdup(line);
    return take_count(copy) >= 0;
}

bool usp_is_folded(struct usp_bytes start)
{
    for (struct usp_cursor cursor = usp_cursor_over(start); usp_cursor_left(&cursor);) {
        USP_AUTO_FREE char *line = read_line(&cursor);
        /* The first stack may be longer than `start`, so that its count is not visible. */
        if (!is_blank_or_comment(line))
            return ends_in_count(line) ||
                   (!usp_cursor_left(&cursor) && strlen(line) > UINT16_MAX && strchr(line, ';'));
    }
    return false;
}

static usp_id frame_named(struct usp_profile *profile, const char *name)
{
    struct usp_line line = {.function = usp_profile_string(profile, *name ? name : "[unknown]")};
    usp_id id = usp_profile_location(profile, (struct usp_location){.version = line.function});
    struct usp_location *location = &profile->locations[id];
    if (!location->line_count) {
        location->first_line = (uint32_t)arrlenu(profile->lines);
        location->line_count = 1;
        arrput(profile->lines, line);
    }
    return usp_profile_frame(profile, (struct usp_profile_frame){.location = id});
}

static bool add_stack(struct usp_profile *profile, char *stack, uint64_t count, bool lists_samples)
{
    struct usp_trace trace = {.pid = -1, .tid = -1};
    size_t depth = 0;
    for (const char *name; (name = strsep(&stack, ";"));) {
        if (++depth > USP_MAX_FRAMES)
            return false;
        trace.stack =
            usp_profile_node(profile, (struct usp_node){trace.stack, frame_named(profile, name)});
    }
    usp_id id = usp_profile_trace(profile, trace);
    for (; lists_samples && count; count--)
        usp_profile_add_sample(profile, (struct usp_sample){.trace = id});
    profile->traces[id].count += count;
    profile->traces[id].weight += count;
    profile->sample_count += count;
    return true;
}

enum usp_outcome usp_folded_read(struct usp_bytes file, bool lists_samples,
                                 struct usp_profile *profile, struct usp_error *error)
{
    size_t first_bad = 0;
    size_t bad_count = 0;
    size_t number = 0;
    size_t stack_count = 0;
    size_t doubled_count = 0;
    uint64_t most = lists_samples ? USP_MOST_LISTED_SAMPLES : INT64_MAX;
    for (struct usp_cursor cursor = usp_cursor_over(file); usp_cursor_left(&cursor);) {
        USP_AUTO_FREE char *line = read_line(&cursor);
        number++;
        if (is_blank_or_comment(line))
            continue;
        long double written = take_count(line);
        written = USP_MIN(written, (long double)UINT64_MAX);
        bool has_count = written >= 0;
        uint64_t count = has_count ? (uint64_t)written : 0;
        stack_count++;
        doubled_count += ends_in_count(line);
        if (has_count && written != (long double)count) {
            usp_fail(error, "the count on line %zu is no whole number; give them in a smaller unit",
                     number);
            return USP_NOTHING;
        }
        if (count > most - profile->sample_count) {
            usp_fail(error, "by line %zu the counts add up to more than %ju%s", number,
                     (uintmax_t)most, lists_samples ? ", and this format lists each sample" : "");
            return USP_NOTHING;
        }
        if ((!has_count || !add_stack(profile, line, count, lists_samples)) && !bad_count++)
            first_bad = number;
    }
    if (stack_count > 1 && doubled_count == stack_count) {
        usp_fail(
            error,
            "each line has two counts, as from difffolded.pl; give the two files to unspool diff");
        return USP_NOTHING;
    }
    if (bad_count)
        usp_fail(error,
                 "line %zu is not a stack of at most %d frames and a count (%zu such in all)",
                 first_bad, USP_MAX_FRAMES, bad_count);
    return !bad_count ? USP_WHOLE : bad_count < stack_count ? USP_PARTIAL : USP_NOTHING;
}
