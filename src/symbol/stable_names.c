#include "symbol/stable_names.h"

#include "base/common.h"

#include <string.h>

#define DIGITS "0123456789"
#define HEX DIGITS "abcdef"
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

/* After `kept`, this cuts `separator` and the run of `characters`, where that ends a part. */
struct rule {
    const char *kept;
    const char *separator;
    const char *characters;
};

static const struct rule java_rules[] = {
    {"$$Lambda", "$", DIGITS},
    {"$$Lambda", "/", DIGITS}, /* up to JDK 11, in a perf map */
    {"LambdaForm$MH", "/", DIGITS},
    {"LambdaForm$DMH", "/", DIGITS},
    {"LambdaForm$BMH", "/", DIGITS},
    {"$Proxy", "", DIGITS},
    {"jdk.proxy", "", DIGITS},
    {"jdk.MHProxy", "", DIGITS},
    {"reflect.GeneratedMethodAccessor", "", DIGITS},
    {"reflect.GeneratedConstructorAccessor", "", DIGITS},
    {"reflect.GeneratedSerializationConstructorAccessor", "", DIGITS},
    {"CGLIB", "$$", HEX "_"},
    {"ByGuice", "$$", HEX},
    {"$ByteBuddy", "$", DIGITS LETTERS},
    {"$HibernateProxy", "$", DIGITS LETTERS},
    {"$MockitoMock", "$", DIGITS LETTERS},
    {"$auxiliary", "$", DIGITS LETTERS},
    {"_$$_jvst", "", HEX "_"},
};

static void cut(char *start, size_t length)
{
    memmove(start, start + length, strlen(start + length) + 1);
}

static void apply(const struct rule *rule, char *name)
{
    size_t skipped = strlen(rule->separator);
    for (char *at = name; (at = strstr(at, rule->kept));) {
        at += strlen(rule->kept);
        if (strncmp(at, rule->separator, skipped) != 0)
            continue;
        size_t length = strspn(at + skipped, rule->characters);
        if (length && strchr(".$/;:", at[skipped + length]))
            cut(at, skipped + length);
    }
}

/* A hidden class's name ends with its address: after a plus in the JVM, and a slash outside it. */
static void cut_addresses(char *name)
{
    enum {
        SHORTEST_ADDRESS = 8
    };
    for (char *at = name; (at = strpbrk(at, "+/"));) {
        size_t length = strncmp(at + 1, "0x", 2) ? 0 : strspn(at + 3, HEX);
        if (length >= SHORTEST_ADDRESS && strchr(".$;:", at[3 + length]))
            cut(at, 3 + length);
        else
            at++;
    }
}

void usp_stabilise_java_name(char *name)
{
    cut_addresses(name);
    for (size_t i = 0; i < USP_COUNT(java_rules); i++)
        apply(&java_rules[i], name);
}

/* Returns where the digits that end at `end` start. */
static char *start_of_digits(const char *label, char *end)
{
    while (end > label && strchr(DIGITS, end[-1]))
        end--;
    return end;
}

/* Rails compiles a template to _users_show_html_erb__HASH_ID, and Tilt to __tilt_ID. */
void usp_stabilise_ruby_name(char *label)
{
    enum {
        SHORTEST_HASH = 12
    };
    char *id = start_of_digits(label, label + strlen(label));
    if (!*id || id == label || id[-1] != '_')
        return;
    char *hash = start_of_digits(label, id - 1);
    char *tilt = strstr(label, "__tilt_");
    if (tilt && tilt + strlen("__tilt_") == id) {
        id[-1] = '\0';
    } else if (id - hash > SHORTEST_HASH && hash - label > 2 && !strncmp(hash - 2, "__", 2)) {
        hash[hash[-3] == '_' ? -3 : -2] = '\0'; /* a minus sign has become a third underscore */
    }
}
