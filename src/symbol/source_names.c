#include "symbol/source_names.h"

#include <string.h>

#define C_ENDINGS ".c .h .s .asm .inc .def "

static const struct language {
    const char *kind;
    const char *endings; /* each with a space after it; case does not matter */
    const char *interpreter;
} languages[] = {
    {"native",
     C_ENDINGS ".cc .cpp .cxx .c++ .cppm .ixx .hh .hpp .hxx .h++ .inl .ipp .tcc .tpp .txx .m .mm "
               ".cu .cuh .rs .go .zig .d .swift .nim .cr .odin .ml .hs .pas .pp .adb .ads .f .for "
               ".f90 .f95 .f03 .f08 .y .yy .l .ll .rl .re .pyx .pxd .xs .vala ",
     NULL},
    {"kernel", C_ENDINGS ".rs ", NULL},
    {"java", ".java .kt .kts .scala .groovy .clj .cljc ", NULL},
    {"js", ".js .mjs .cjs .jsx .ts .mts .cts .tsx ", "node"},
    {"python", ".py .pyw .wsgi ", "python"},
    {"ruby", ".rb .rake .ru .erb .haml .slim .jbuilder .gemspec /rakefile ", "ruby"},
    {"php", ".php .phtml ", "php"},
    {"perl", ".pl .pm .t ", "perl"},
    {"lua", ".lua ", "lua"},
    {"erlang", ".erl .hrl .ex .exs ", "escript"},
    {"dotnet", ".cs .fs .vb ", NULL},
};

static const struct language *language_of(const char *kind)
{
    for (size_t i = 0; i < USP_COUNT(languages); i++)
        if (!strcmp(kind, languages[i].kind))
            return &languages[i];
    return NULL;
}

bool usp_is_source_name(const char *kind, const char *path)
{
    const struct language *language = language_of(kind);
    size_t path_length = strlen(path);
    for (const char *ending = language ? language->endings : ""; *ending;) {
        size_t length = strcspn(ending, " ");
        if (length <= path_length && !strncasecmp(path + path_length - length, ending, length))
            return true;
        ending += length + 1;
    }
    return !strcmp(kind, "native") && strstr(path, "/include/c++/"); /* as <vector> has no ending */
}

bool usp_is_script_of(const char *kind, struct usp_bytes start)
{
    const struct language *language = language_of(kind);
    if (!language || !language->interpreter || start.size < 2 || memcmp(start.data, "#!", 2) != 0)
        return false;
    const uint8_t *end = memchr(start.data, '\n', start.size) ?: start.data + start.size;
    return memmem(start.data, (size_t)(end - start.data), language->interpreter,
                  strlen(language->interpreter));
}
