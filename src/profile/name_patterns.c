#include "profile/name_patterns.h"

#include "base/prefix.h"

bool usp_patterns_add_expression(struct usp_patterns *patterns, const char *text,
                                 struct usp_error *error)
{
    regex_t *expression = USP_NEW(regex_t);
    int cause = regcomp(expression, text, REG_EXTENDED | REG_NOSUB);
    if (cause) {
        regerror(cause, expression, error->message, sizeof error->message);
        free(expression);
    } else {
        arrput(patterns->expressions, expression);
    }
    return !cause;
}

void usp_patterns_deinit(struct usp_patterns *patterns)
{
    arrfree(patterns->texts);
    USP_EACH (expression, patterns->expressions) {
        regfree(*expression);
        free(*expression);
    }
    arrfree(patterns->expressions);
}

bool usp_patterns_match(const struct usp_patterns *patterns, const char *name)
{
    USP_EACH (text, patterns->texts)
        if (strstr(name, *text))
            return true;
    USP_EACH (expression, patterns->expressions)
        if (!regexec(*expression, name, 0, NULL, 0))
            return true;
    return false;
}

static bool ends_path(const char *path, const char *end, size_t size)
{
    size_t length = strlen(path);
    return size && size <= length && !strncmp(path + length - size, end, size) &&
           (size == length || path[length - size - 1] == '/');
}

bool usp_is_title_of(const char *text, const char *name, const char *file, const char *module)
{
    if (!usp_starts_with(text, name) || !usp_starts_with(text + strlen(name), " (") ||
        text[strlen(text) - 1] != ')')
        return false;
    const char *place = text + strlen(name) + strlen(" (");
    size_t size = strlen(place) - 1;
    /* Where two modules have the same file, the place is "FILE in MODULE". */
    const char *in = strstr(place, " in ");
    const char *rest = in ? in + strlen(" in ") : NULL;
    return ends_path(file, place, size) || ends_path(module, place, size) ||
           (in && ends_path(file, place, (size_t)(in - place)) &&
            ends_path(module, rest, strlen(rest) - 1));
}

bool usp_patterns_have_titles(const struct usp_patterns *patterns)
{
    USP_EACH (text, patterns->texts)
        if (strstr(*text, " ("))
            return true;
    return false;
}

bool usp_patterns_match_title(const struct usp_patterns *patterns, const char *name,
                              const char *file, const char *module)
{
    USP_EACH (text, patterns->texts)
        if (usp_is_title_of(*text, name, file, module))
            return true;
    return false;
}
