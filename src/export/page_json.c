#include "export/page_json.h"

#include "profile/escape.h"

/* Escapes '<', so that no text can end the script element or open a comment in it. */
static int write_script_safe(const char *json, size_t size, void *out)
{
    for (size_t i = 0; i < size; i++) {
        if (json[i] == '<')
            fputs("\\u003c", out);
        else
            putc_unlocked(json[i], (FILE *)out);
    }
    return 0;
}

void usp_page_text(const char *text, FILE *out)
{
    json_t *string = usp_json_text(text);
    json_dump_callback(string, write_script_safe, out, JSON_ENCODE_ANY);
    json_decref(string);
}

void usp_page_texts(const char *const *texts, size_t count, FILE *out)
{
    fputs("[", out);
    for (size_t i = 0; i < count; i++) {
        fputs(i ? "," : "", out);
        usp_page_text(texts[i], out);
    }
    fputs("]", out);
}

void usp_page_list_begin(const char *key, FILE *out)
{
    fprintf(out, ",\n\"%s\":\"", key);
}

void usp_page_list_add(uint64_t number, FILE *out)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    enum {
        BASE = 32
    };
    for (; number >= BASE; number /= BASE)
        putc_unlocked(digits[BASE + number % BASE], out);
    putc_unlocked(digits[number], out);
}

void usp_page_list_end(FILE *out)
{
    putc_unlocked('"', out);
}
