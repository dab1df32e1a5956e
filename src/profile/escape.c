#include "profile/escape.h"

#include "base/alloc.h"

#include <string.h>
#include <unictype.h>
#include <unistr.h>

/* A control of direction would show the rest of the line, with its figures, in another order. */
static bool is_control(ucs4_t character)
{
    return character < 0x20 || (character >= 0x7f && character < 0xa0) ||
           (character > 0xff && uc_is_property_bidi_control(character));
}

char *usp_printable(const char *text)
{
    size_t left = strlen(text);
    char *copy = usp_realloc(NULL, left * strlen("\\xNN") + 1);
    char *out = copy;
    for (const uint8_t *next = (const uint8_t *)text; left;) {
        ucs4_t character = *next;
        int size = character < 0x80 ? 1 : u8_mbtoucr(&character, next, left);
        if (size < 0 || is_control(character)) {
            size = 1;
            out += sprintf(out, "\\x%02x", *next);
        } else {
            for (int i = 0; i < size; i++)
                *out++ = (char)next[i];
        }
        next += size;
        left -= (size_t)size;
    }
    *out = '\0';
    return usp_realloc(copy, (size_t)(out - copy) + 1);
}

void usp_print_text(const char *text, FILE *out)
{
    USP_AUTO_FREE char *printable = usp_printable(text);
    fputs(printable, out);
}

json_t *usp_json_text(const char *text)
{
    json_t *string = json_string(text);
    if (string)
        return string;
    USP_AUTO_FREE char *printable = usp_printable(text);
    return json_string(printable);
}
