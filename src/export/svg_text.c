#include "export/svg_text.h"

#include "profile/escape.h"

#include <unistr.h>
#include <uniwidth.h>

enum {
    LONGEST_CHARACTER = 4 /* bytes */
};

/*
 * Returns how many bytes of valid UTF-8 fit. A combining mark counts as a column, so that the
 * length is bounded.
 */
static size_t fitting_length(const char *text, int columns)
{
    const uint8_t *end = (const uint8_t *)text;
    ucs4_t character;
    for (const uint8_t *next; (next = u8_next(&character, end)); end = next) {
        columns -= USP_MAX(uc_width(character, "UTF-8"), 1);
        if (columns < 0)
            break;
    }
    return (size_t)((const char *)end - text);
}

static bool fits(const char *text, int columns)
{
    return !text[fitting_length(text, columns)];
}

static void write_printable(const char *text, int columns, FILE *out)
{
    bool is_whole = fits(text, columns);
    const uint8_t *next = (const uint8_t *)text;
    for (const uint8_t *end = next + fitting_length(text, columns - !is_whole); next < end;) {
        ucs4_t character;
        int size = u8_mbtouc(&character, next, (size_t)(end - next));
        if (character == '<' || character == '>' || character == '&')
            fputs(character == '<' ? "&lt;" : character == '>' ? "&gt;" : "&amp;", out);
        else if (character == 0xfffe || character == 0xffff) /* XML has no way to write these */
            fputs("\ufffd", out);
        else
            fwrite(next, 1, (size_t)size, out);
        next += size;
    }
    fputs(is_whole ? "" : "…", out);
}

void usp_svg_write_text(const char *text, int columns, FILE *out)
{
    USP_AUTO_FREE char *start =
        usp_allocated(strndup(text, (size_t)(columns + 2) * LONGEST_CHARACTER));
    USP_AUTO_FREE char *printable = usp_printable(start);
    write_printable(printable, columns, out);
}

/* Removes template arguments and parameters: each outermost bracket that directly follows a word.
 */
static void drop_arguments(char *name)
{
    if (strstr(name, "operator"))
        return;
    char *out = name;
    size_t depth = 0;
    char previous = ' ';
    for (const char *next = name; *next; previous = *next++) {
        if (strchr("<(", *next) && (depth || !strchr(" :.<(", previous)))
            depth++;
        else if (!depth)
            *out++ = *next;
        else if (strchr(">)", *next))
            depth--;
    }
    *out = '\0';
}

void usp_svg_write_name(const struct usp_call_info *info, int columns, FILE *out)
{
    USP_AUTO_FREE char *name = usp_printable(info->name);
    const char *shown = name;
    if (info->frame_kind && !fits(name, columns)) {
        drop_arguments(name);
        bool is_java = !strcmp(info->frame_kind->name, usp_standard_kinds[USP_KIND_JAVA].name);
        const char *separator = is_java ? "." : strstr(name, "::") ? "::" : "/";
        for (const char *next;
             !fits(shown, columns) && (next = strstr(shown, separator)) && next[strlen(separator)];)
            shown = next + strlen(separator);
    }
    write_printable(shown, columns, out);
}

char **usp_svg_wrap(const char *text, int columns, size_t most_lines)
{
    char **lines = NULL;
    USP_AUTO_FREE char *copy = usp_strdup(text);
    for (char *rest = copy; rest;) {
        USP_AUTO_FREE char *line = usp_printable(strsep(&rest, "\n"));
        for (const char *start = line; *start && arrlenu(lines) < most_lines;) {
            size_t length = fitting_length(start, columns);
            const char *space = start[length] ? memrchr(start, ' ', length) : NULL;
            length = space ? (size_t)(space - start) + 1 : length;
            arrput(lines, usp_allocated(strndup(start, length)));
            start += length;
        }
    }
    return lines;
}
