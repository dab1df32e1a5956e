#include "input/json_text.h"

#include "base/prefix.h"

static bool is_blank(uint8_t byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

uint8_t usp_json_peek(struct usp_cursor *text)
{
    size_t mark = strlen(USP_BYTE_ORDER_MARK);
    while (usp_cursor_left(text)) {
        if (is_blank(*text->next))
            usp_skip(text, 1);
        else if (usp_cursor_left(text) >= mark && !memcmp(text->next, USP_BYTE_ORDER_MARK, mark))
            usp_skip(text, mark);
        else
            return *text->next;
    }
    return 0;
}

bool usp_json_take(struct usp_cursor *text, uint8_t wanted)
{
    bool is_there = usp_json_peek(text) == wanted;
    usp_skip(text, is_there);
    return is_there;
}

/* `next` follows the opening quote. Returns the closing one, or NULL if the line ends first. */
static const uint8_t *end_of_string(const uint8_t *next, const uint8_t *end)
{
    for (; next < end && *next != '\n'; next++) {
        if (*next == '"')
            return next;
        next += *next == '\\' && next + 1 < end && next[1] != '\n';
    }
    return NULL;
}

/* Returns NULL if the value has no end. */
static const uint8_t *end_of_value(const uint8_t *next, const uint8_t *end)
{
    for (size_t depth = 0; next < end; next++) {
        uint8_t byte = *next;
        if (!depth && (byte == ',' || byte == '}' || byte == ']' || is_blank(byte)))
            return next;
        if (byte == '"' && !(next = end_of_string(next + 1, end)))
            return NULL;
        if (byte == '\n' && next + 1 < end && next[1] == '{')
            return NULL;
        depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
        if (!depth && (byte == '"' || byte == '}' || byte == ']'))
            return next + 1;
    }
    return NULL;
}

/* Whether a line starts with "{" here. jq indents all but the outermost object. */
static bool starts_another(struct usp_cursor *text)
{
    return usp_json_peek(text) == '{' && text->next > text->base && text->next[-1] == '\n';
}

struct usp_bytes usp_json_value(struct usp_cursor *text)
{
    usp_json_peek(text);
    const uint8_t *end = end_of_value(text->next, text->end);
    return usp_read_bytes(text, end && end > text->next ? (size_t)(end - text->next) : SIZE_MAX);
}

struct usp_json_items usp_json_open(struct usp_cursor *text, uint8_t opener)
{
    if (!usp_json_take(text, opener))
        usp_cursor_fail(text);
    return (struct usp_json_items){.text = text, .closer = opener == '{' ? '}' : ']'};
}

bool usp_json_next(struct usp_json_items *items, struct usp_bytes *key)
{
    struct usp_cursor *text = items->text;
    if (usp_json_take(text, items->closer))
        return false;
    bool is_sound = !items->has_started || usp_json_take(text, ',');
    items->has_started = true;
    if (is_sound && key) {
        is_sound = usp_json_peek(text) == '"';
        struct usp_bytes quoted = usp_json_value(text);
        *key = usp_slice(quoted, 1, quoted.size - 2);
        is_sound = is_sound && usp_json_take(text, ':');
    }
    if (!is_sound || starts_another(text))
        usp_cursor_fail(text);
    return !text->failed;
}
