#include "input/perf_script/fields.h"

#include "base/clock.h"

#include <string.h>

/* Widths count the blank before the field. */
enum {
    ID_WIDTH = 6,
    PERIOD_WIDTH = 10, /* it has no blank if it is the line's first */
    ADDRESS_WIDTH = 17,
    ADDRESS_DIGITS = 16,
    LEAST_DECIMALS = 6,
    MOST_DECIMALS = 9,
};

static bool is_blank(char letter)
{
    return letter == ' ' || letter == '\t';
}

static struct usp_words trimmed(struct usp_words text)
{
    while (text.start < text.end && is_blank(*text.start))
        text.start++;
    while (text.start < text.end && is_blank(text.end[-1]))
        text.end--;
    return text;
}

/* The word is empty if there is none. */
static struct usp_words first_word(const char *start, const char *end)
{
    while (start < end && is_blank(*start))
        start++;
    struct usp_words word = {start, start};
    while (word.end < end && !is_blank(*word.end))
        word.end++;
    return word;
}

static struct usp_words last_word(struct usp_words text)
{
    text = trimmed(text);
    struct usp_words word = {text.end, text.end};
    while (word.start > text.start && !is_blank(word.start[-1]))
        word.start--;
    return word;
}

/* Runs `word` over the words of a text. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `word` is being declared */
#define EACH_WORD(word, text)                                                                      \
    for (struct usp_words word = first_word((text).start, (text).end); (word).start < (word).end;  \
         (word) = first_word((word).end, (text).end))
/* NOLINTEND(bugprone-macro-parentheses) */

/* The width of a word together with the blanks before it. */
static size_t padded_width(struct usp_words line, struct usp_words word)
{
    while (word.start > line.start && is_blank(word.start[-1]))
        word.start--;
    return usp_words_length(word);
}

static bool starts_with(struct usp_words text, const char *prefix)
{
    return usp_words_length(text) >= strlen(prefix) && !memcmp(text.start, prefix, strlen(prefix));
}

/* Cuts the ending off, if the text has it. */
static bool take_ending(struct usp_words *text, const char *ending)
{
    size_t length = strlen(ending);
    if (usp_words_length(*text) < length || memcmp(text->end - length, ending, length) != 0)
        return false;
    text->end -= length;
    return true;
}

static bool consists_of(struct usp_words word, const char *letters)
{
    for (const char *next = word.start; next < word.end; next++)
        if (!*next || !strchr(letters, *next))
            return false;
    return word.start < word.end;
}

/* Leaves `number` alone if the word is none. */
static bool parse_number(struct usp_words word, unsigned base, uint64_t *number)
{
    uint64_t value = 0;
    for (const char *next = word.start; next < word.end; next++) {
        unsigned digit = *next >= 'a'  ? (unsigned)*next - 'a' + 10
                         : *next > '9' ? base
                                       : (unsigned)*next - '0';
        if (digit >= base || __builtin_mul_overflow(value, base, &value) ||
            __builtin_add_overflow(value, digit, &value))
            return false;
    }
    if (word.start < word.end)
        *number = value;
    return word.start < word.end;
}

/* Splits the word at its last `separator`. */
static bool split(struct usp_words word, char separator, struct usp_words parts[2])
{
    const char *middle = memrchr(word.start, separator, usp_words_length(word));
    if (middle) {
        parts[0] = (struct usp_words){word.start, middle};
        parts[1] = (struct usp_words){middle + 1, word.end};
    }
    return middle;
}

static bool parse_time(struct usp_words word, uint64_t *time_ns)
{
    struct usp_words parts[2];
    uint64_t seconds;
    uint64_t fraction;
    if (!take_ending(&word, ":") || !split(word, '.', parts) ||
        usp_words_length(parts[1]) < LEAST_DECIMALS || usp_words_length(parts[1]) > MOST_DECIMALS ||
        !parse_number(parts[0], 10, &seconds) || !parse_number(parts[1], 10, &fraction) ||
        seconds >= INT64_MAX / USP_NS_PER_S)
        return false;
    for (size_t i = usp_words_length(parts[1]); i < MOST_DECIMALS; i++)
        fraction *= 10;
    *time_ns = seconds * USP_NS_PER_S + fraction;
    return true;
}

/* perf has -1 for a task that has gone. */
static bool parse_id(struct usp_words word, int32_t *id)
{
    uint64_t number = UINT64_MAX;
    bool is_gone = usp_words_length(word) == 2 && starts_with(word, "-1");
    if (!is_gone && (!parse_number(word, 10, &number) || number > INT32_MAX))
        return false;
    *id = is_gone ? -1 : (int32_t)number;
    return true;
}

static bool parse_both_ids(struct usp_words word, int32_t ids[2])
{
    struct usp_words parts[2];
    return split(word, '/', parts) && parse_id(parts[0], &ids[0]) && parse_id(parts[1], &ids[1]);
}

static bool is_cpu(struct usp_words word)
{
    int32_t number;
    return starts_with(word, "[") && take_ending(&word, "]") &&
           parse_id((struct usp_words){word.start + 1, word.end}, &number);
}

/* Whether the text ends with an id or a CPU. */
static bool ends_in_task(struct usp_words text)
{
    int32_t ids[2];
    struct usp_words word = last_word(text);
    return is_cpu(word) || parse_id(word, ids) || parse_both_ids(word, ids);
}

/* Reads what comes before the time, from the right. What remains is the thread's name. */
static void read_task(struct usp_words text, bool expects_id, struct usp_script_heading *heading)
{
    struct usp_words word = last_word(text);
    struct usp_words date = last_word((struct usp_words){text.start, word.start});
    if (consists_of(word, "0123456789:.") && usp_words_length(word) > strlen("23:59:59") &&
        usp_words_length(date) == strlen("1999-12-31") && consists_of(date, "0123456789-"))
        text.end = date.start;
    word = last_word(text);
    if (consists_of(word, "KUHGgMESp") && ends_in_task((struct usp_words){text.start, word.start}))
        text.end = word.start;
    word = last_word(text);
    heading->has_cpu = is_cpu(word);
    if (heading->has_cpu)
        text.end = word.start;
    word = last_word(text);
    int32_t ids[2] = {-1, -1};
    heading->has_id = parse_both_ids(word, ids);
    if (!heading->has_id && (expects_id || padded_width(text, word) >= ID_WIDTH)) {
        ids[0] = -1;
        heading->has_id = parse_id(word, &ids[1]);
    }
    if (heading->has_id) {
        heading->pid = ids[0];
        heading->tid = ids[1];
        text.end = word.start;
    }
    heading->comm = trimmed(text);
}

/* A C++ name has parentheses too, so the file is known by how it starts, or by an offset. */
static void take_file(struct usp_words *text, struct usp_script_frame *frame)
{
    const char *close = memrchr(text->start, ')', usp_words_length(*text));
    for (const char *open = close; open && open > text->start;) {
        open = memrchr(text->start, '(', (size_t)(open - text->start));
        if (!open || (open > text->start && !is_blank(open[-1])))
            continue;
        struct usp_words before = trimmed((struct usp_words){text->start, open});
        struct usp_words file = {open + 1, close};
        struct usp_words parts[2];
        const char *word =
            before.end - USP_MIN(usp_words_length(before), sizeof "+0x" + ADDRESS_DIGITS);
        bool follows_offset = split((struct usp_words){word, before.end}, '+', parts) &&
                              starts_with(parts[1], "0x") &&
                              consists_of(parts[1], "0123456789abcdefx");
        if (*file.start == '/' || *file.start == '[' || starts_with(file, "./") || follows_offset ||
            take_ending(&(struct usp_words){before.start, before.end}, "[unknown]") ||
            open == text->start) {
            frame->file = file;
            *text = before;
            return;
        }
    }
}

static void forget_if_unknown(struct usp_words *name)
{
    if ((usp_words_length(*name) == strlen("[unknown]") && starts_with(*name, "[unknown]")) ||
        (usp_words_length(*name) == strlen("unknown") && starts_with(*name, "unknown")))
        name->end = name->start;
}

bool usp_script_frame(struct usp_words line, struct usp_script_frame *frame)
{
    struct usp_words address = first_word(line.start, line.end);
    struct usp_words rest = trimmed((struct usp_words){address.end, line.end});
    *frame = (struct usp_script_frame){.file = {rest.end, rest.end}};
    if (!parse_number(address, 16, &frame->address))
        return false;
    frame->is_inlined = take_ending(&rest, "(inlined)");
    rest = trimmed(rest);
    if (!frame->is_inlined)
        take_file(&rest, frame);
    struct usp_words parts[2];
    if (split(rest, '+', parts) && starts_with(parts[1], "0x") &&
        parse_number((struct usp_words){parts[1].start + 2, parts[1].end}, 16, &frame->offset))
        rest = parts[0];
    frame->symbol = rest;
    if (starts_with(rest, "["))
        forget_if_unknown(&frame->symbol);
    forget_if_unknown(&frame->file);
    return true;
}

/*
 * Returns where the sampled address starts, or NULL. The field addr has the same form, and comes
 * earlier.
 */
static const char *find_address(struct usp_words line, struct usp_words text)
{
    const char *found = NULL;
    EACH_WORD (word, text) {
        uint64_t address;
        if (parse_number(word, 16, &address) && padded_width(line, word) >= ADDRESS_WIDTH)
            found = word.start;
        if (starts_with(word, "=>")) /* the target of a branch follows */
            break;
    }
    return found;
}

/* Reads what follows the event. */
static void read_rest(struct usp_words line, struct usp_words rest,
                      struct usp_script_heading *heading)
{
    rest = trimmed(rest);
    const char *address = find_address(line, rest);
    struct usp_script_frame *frame = &heading->frame;
    if (!usp_script_frame((struct usp_words){address ?: rest.start, rest.end}, frame))
        return;
    /* A tracepoint's own fields may have what looks like an address. */
    bool has_file = frame->file.start != rest.end || frame->offset;
    heading->has_frame = has_file || (address && (address == rest.start || is_blank(address[-2])));
}

static bool is_event(struct usp_words word)
{
    return take_ending(&word, ":") && word.start < word.end && !consists_of(word, "0123456789.,");
}

/* With no time to go by, the event is the first that follows a number; a name may hold a colon. */
static struct usp_words find_event(struct usp_words line)
{
    struct usp_words found = {line.end, line.end};
    struct usp_words previous = {line.start, line.start};
    EACH_WORD (word, line) {
        if (is_event(word) && ends_in_task(previous))
            return word;
        if (is_event(word) &&
            (found.start == line.end || word.start - line.start <= ADDRESS_WIDTH + 1))
            found = word;
        previous = word;
    }
    /* A thread's name is over after 16 columns, so an id after the colon shows that it was one. */
    return found.end - line.start < ADDRESS_WIDTH && ends_in_task(first_word(found.end, line.end))
               ? (struct usp_words){line.end, line.end}
               : found;
}

static void read_after_time(struct usp_words line, struct usp_words rest,
                            struct usp_script_heading *heading)
{
    struct usp_words word = first_word(rest.start, rest.end);
    if (padded_width(line, word) < ADDRESS_WIDTH || is_event(first_word(word.end, rest.end)))
        rest.start = parse_number(word, 10, &heading->period) ? word.end : rest.start;
    word = first_word(rest.start, rest.end);
    if (is_event(word)) {
        heading->event = (struct usp_words){word.start, word.end - 1};
        rest.start = word.end;
    }
    read_rest(line, rest, heading);
}

static void read_without_time(struct usp_words line, bool expects_id,
                              struct usp_script_heading *heading)
{
    const char *address = find_address(line, line);
    struct usp_words event = find_event((struct usp_words){line.start, address ?: line.end});
    struct usp_words task = {line.start, event.start};
    if (event.start < event.end)
        heading->event = (struct usp_words){event.start, event.end - 1};
    read_rest(line, (struct usp_words){event.end, line.end}, heading);
    struct usp_words word = last_word(task);
    if (padded_width(line, word) >= PERIOD_WIDTH && parse_number(word, 10, &heading->period))
        task.end = word.start;
    read_task(task, expects_id, heading);
}

static bool read_cookie(struct usp_words text, uint64_t *cookie)
{
    static const char start[] = "DEFERRED CALLCHAIN [cookie: ";
    return starts_with(text, start) && take_ending(&text, "]") &&
           parse_number((struct usp_words){text.start + strlen(start), text.end}, 16, cookie);
}

struct usp_script_heading usp_script_heading(struct usp_words line, bool expects_id)
{
    struct usp_script_heading heading = {.pid = -1, .tid = -1};
    heading.event = heading.record = (struct usp_words){line.end, line.end};
    EACH_WORD (word, line) {
        if (starts_with(word, "PERF_RECORD_")) {
            heading.record.start = word.start;
            return heading;
        }
        if (!parse_time(word, &heading.time_ns))
            continue;
        heading.has_time = true;
        struct usp_words rest = trimmed((struct usp_words){word.end, line.end});
        read_task((struct usp_words){line.start, word.start}, expects_id, &heading);
        if (starts_with(rest, "PERF_RECORD_"))
            heading.record = rest;
        else if (!read_cookie(rest, &heading.cookie))
            read_after_time(line, rest, &heading);
        return heading;
    }
    read_without_time(line, expects_id, &heading);
    return heading;
}

/* An entry is FROM/TO/, three flags with a slash after each, and a number of cycles. */
bool usp_script_is_branches(struct usp_words line)
{
    for (const char *at = line.start; line.end - at > (ptrdiff_t)strlen("/P/X/A/"); at++)
        if (at[0] == '/' && at[2] == '/' && at[4] == '/' && at[6] == '/' &&
            consists_of((struct usp_words){at + 1, at + 2}, "MP-") &&
            consists_of((struct usp_words){at + 3, at + 4}, "X-") &&
            consists_of((struct usp_words){at + 5, at + 6}, "A-"))
            return true;
    return false;
}

/* Where perf knows no line, it has "??:0", or the file and the address as in "libc.so.6[2724a]". */
struct usp_script_source usp_script_source(struct usp_words line)
{
    line = trimmed(line);
    struct usp_script_source source = {.file = {line.end, line.end}};
    source.is_inlined = take_ending(&line, "(inlined)");
    struct usp_words parts[2];
    uint64_t number = 0;
    if (split(trimmed(line), ':', parts) && parse_number(parts[1], 10, &number) &&
        number <= INT32_MAX && !starts_with(parts[0], "??")) {
        source.file = parts[0];
        source.line = (uint32_t)number;
    }
    return source;
}
