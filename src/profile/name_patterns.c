#include "profile/name_patterns.h"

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
