#include "runtime/hotspot/text.h"

#include "symbol/stable_names.h"

#include <unistr.h>

/* Class files encode a character beyond U+FFFF as two three-byte surrogates (JVMS 4.4.7). */
static void join_surrogates(char *text)
{
    enum {
        SPELLED = 6,
        FIRST_JOINED = 0x10000
    };
    uint8_t *to = (uint8_t *)text;
    for (const uint8_t *from = to; *from;) {
        if (from[0] == 0xed && (from[1] & 0xf0) == 0xa0 && from[2] && from[3] == 0xed &&
            (from[4] & 0xf0) == 0xb0 && from[5]) {
            ucs4_t character = FIRST_JOINED + ((from[1] & 0xfU) << 16 | (from[2] & 0x3fU) << 10 |
                                               (from[4] & 0xfU) << 6 | (from[5] & 0x3fU));
            to += u8_uctomb(to, character, SPELLED);
            from += SPELLED;
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
}

/* A Symbol's text, from malloc; NULL if there is none at that address. */
static char *symbol_text(const struct usp_jvm *jvm, uint64_t symbol)
{
    enum {
        USUAL_SIZE = 128
    };
    const struct usp_jvm_layout *layout = &jvm->layout;
    uint8_t buffer[USUAL_SIZE];
    struct usp_bytes start = usp_remote_bytes(jvm->remote, symbol, sizeof buffer, buffer);
    size_t length = (uint16_t)usp_jvm_pick(start, layout->symbol_length);
    struct usp_bytes known = usp_slice(start, layout->symbol_text.at, length);
    char *text = usp_zalloc(length + 1, 1);
    if (known.size)
        memcpy(text, known.data, length);
    else
        usp_remote_bytes(jvm->remote, symbol + layout->symbol_text.at, length, text);
    if (!length || strlen(text) < length) {
        free(text);
        return NULL;
    }
    join_surrogates(text);
    return text;
}

char *usp_jvm_pool_symbol(const struct usp_jvm *jvm, uint64_t pool, uint64_t index)
{
    uint64_t entry = pool + jvm->layout.sizeof_pool.at + index * USP_JVM_WORD;
    /* Up to JDK 8, the lowest bit of an entry is a tag. */
    return index ? symbol_text(jvm, usp_remote_word(jvm->remote, entry) & ~UINT64_C(1)) : NULL;
}

char *usp_jvm_class_name(const struct usp_jvm *jvm, uint64_t klass)
{
    char *name = symbol_text(jvm, usp_jvm_read(jvm, klass, jvm->layout.class_name));
    for (char *slash = name; slash && (slash = strchr(slash, '/'));)
        *slash = '.';
    if (name)
        usp_stabilise_java_name(name);
    return name;
}
