#include "runtime/hotspot/heap.h"

#include "runtime/hotspot/text.h"

#include <unistr.h>

enum {
    MOST_ANCESTORS = 64,
    LARGEST_FIELD_TABLE = 64 << 10,
    LONGEST_STRING = 256,
};

static const struct {
    const char *holder;
    const char *name;
} names[USP_JAVA_FIELD_COUNT] = {
    [USP_THREAD_NAME] = {"java.lang.Thread", "name"},
    [USP_THREAD_CONTINUATION] = {"java.lang.VirtualThread", "cont"},
    [USP_STRING_VALUE] = {"java.lang.String", "value"},
    [USP_STRING_CODER] = {"java.lang.String", "coder"},
    [USP_CONTINUATION_TAIL] = {"jdk.internal.vm.Continuation", "tail"},
    [USP_CHUNK_PARENT] = {"jdk.internal.vm.StackChunk", "parent"},
    [USP_CHUNK_SIZE] = {"jdk.internal.vm.StackChunk", "size"},
    [USP_CHUNK_SP] = {"jdk.internal.vm.StackChunk", "sp"},
    [USP_CHUNK_BOTTOM] = {"jdk.internal.vm.StackChunk", "bottom"},
    [USP_CHUNK_ARGUMENTS] = {"jdk.internal.vm.StackChunk", "argsize"},
};

/* Each field's class and offset, once found. These classes are never unloaded. */
struct usp_java_fields {
    uint64_t holders[USP_JAVA_FIELD_COUNT];
    uint32_t offsets[USP_JAVA_FIELD_COUNT];
    uint64_t permanent_loader; /* the ClassLoaderData that was last found to be permanent */
};

struct usp_java_fields *usp_java_fields_create(void)
{
    return USP_NEW(struct usp_java_fields);
}

/* Generational ZGC stores an address above the colour bits. On x86 the colour gives the shift. */
static uint64_t without_colour(const struct usp_jvm *jvm, uint64_t pointer)
{
    enum {
        FIRST_WITH_NO_CHOICE = 24,
        FIRST_REMAP_BIT = 12,
        COLOUR_BITS = 16
    };
    const struct usp_jvm_layout *layout = &jvm->layout;
    if (!layout->uses_z || (!layout->z_has_generations && layout->release < FIRST_WITH_NO_CHOICE))
        return pointer;
    if (usp_has_link_register(jvm->arch))
        return pointer >> COLOUR_BITS;
    unsigned remap_bit = (unsigned)__builtin_ctzll(pointer >> FIRST_REMAP_BIT | USP_BIT(3));
    return pointer >> (FIRST_REMAP_BIT + 1 + remap_bit);
}

static uint64_t widen(const struct usp_jvm *jvm, uint64_t narrow, struct usp_jvm_field base,
                      struct usp_jvm_field shift)
{
    return narrow ? usp_jvm_read(jvm, 0, base) + (narrow << usp_jvm_read(jvm, 0, shift) % 64) : 0;
}

static uint64_t class_of(const struct usp_jvm *jvm, uint64_t object)
{
    enum {
        CLASS_IN_MARK = 42 /* markWord::klass_shift */
    };
    const struct usp_jvm_layout *layout = &jvm->layout;
    uint64_t word =
        usp_remote_word(jvm->remote, object + (layout->compacts_headers ? 0 : USP_JVM_WORD));
    if (!layout->compresses_classes && !layout->compacts_headers)
        return word;
    return widen(jvm, layout->compacts_headers ? word >> CLASS_IN_MARK : (uint32_t)word,
                 layout->class_base, layout->class_shift);
}

/*
 * Reads one row of a class's field table, and returns the field's offset. A row is six shorts up to
 * JDK 20, and packed numbers after that (fieldInfo.hpp).
 */
static uint32_t next_field(const struct usp_jvm *jvm, struct usp_cursor *rows, uint32_t *name_index)
{
    enum {
        TAG_BITS = 2,
        /* Each of these flags adds a number: an initial value, a signature or a group. */
        FLAGS_WITH_NUMBERS = 1 | 4 | 16
    };
    if (!jvm->layout.class_field_stream.size) {
        usp_skip(rows, sizeof(uint16_t));
        *name_index = usp_read_u16(rows);
        usp_skip(rows, 2 * sizeof(uint16_t));
        return usp_read_u32(rows) >> TAG_BITS;
    }
    *name_index = usp_jvm_read_packed(jvm, rows);
    usp_jvm_read_packed(jvm, rows); /* the field's type */
    uint32_t offset = usp_jvm_read_packed(jvm, rows);
    usp_jvm_read_packed(jvm, rows); /* its access flags */
    int extra_count = __builtin_popcount(usp_jvm_read_packed(jvm, rows) & FLAGS_WITH_NUMBERS);
    while (extra_count--)
        usp_jvm_read_packed(jvm, rows);
    return offset;
}

static uint32_t find_field(const struct usp_jvm *jvm, uint64_t klass, const char *name)
{
    const struct usp_jvm_layout *layout = &jvm->layout;
    bool is_packed = layout->class_field_stream.size;
    uint64_t array = usp_jvm_read(
        jvm, klass, is_packed ? layout->class_field_stream : layout->class_field_table);
    USP_AUTO_FREE void *buffer = usp_realloc(NULL, LARGEST_FIELD_TABLE);
    struct usp_cursor rows = usp_cursor_over(
        usp_remote_bytes(jvm->remote, array + layout->array_bytes.at, LARGEST_FIELD_TABLE, buffer));
    uint64_t count = is_packed ? usp_jvm_read_packed(jvm, &rows)
                               : usp_jvm_read(jvm, klass, layout->class_field_count);
    if (is_packed)
        usp_jvm_read_packed(jvm, &rows); /* the number of fields that the JVM has injected */
    uint64_t pool = usp_jvm_read(jvm, klass, layout->class_pool);
    while (count-- && !rows.failed) {
        uint32_t name_index;
        uint32_t offset = next_field(jvm, &rows, &name_index);
        USP_AUTO_FREE char *text = usp_jvm_pool_symbol(jvm, pool, name_index);
        if (text && !strcmp(text, name))
            return offset;
    }
    return 0;
}

/* Returns the field's address, or 0 unless the object's class has that field. */
static uint64_t address_of(struct usp_jvm *jvm, uint64_t object, enum usp_java_field field)
{
    struct usp_java_fields *fields = jvm->fields;
    uint64_t klass = object ? class_of(jvm, object) : 0;
    for (unsigned i = 0; klass && i < MOST_ANCESTORS; i++) {
        USP_AUTO_FREE char *name = fields->holders[field] ? NULL : usp_jvm_class_name(jvm, klass);
        if (name && !strcmp(name, names[field].holder)) {
            fields->holders[field] = klass;
            fields->offsets[field] = find_field(jvm, klass, names[field].name);
        }
        if (klass == fields->holders[field])
            return fields->offsets[field] ? object + fields->offsets[field] : 0;
        klass = usp_jvm_read(jvm, klass, jvm->layout.class_parent);
    }
    return 0;
}

uint64_t usp_java_root(const struct usp_jvm *jvm, uint64_t base, struct usp_jvm_field member)
{
    uint64_t pointer = usp_jvm_read(jvm, base, member);
    return without_colour(jvm, member.is_handle ? usp_remote_word(jvm->remote, pointer) : pointer);
}

/* A lambda's class can be unloaded whatever its loader is. JDK 8 marks one only by its name. */
bool usp_java_class_is_permanent(struct usp_jvm *jvm, uint64_t klass, const char *name)
{
    static const char *const loaders[] = {
        "jdk.internal.loader.ClassLoaders$AppClassLoader",
        "jdk.internal.loader.ClassLoaders$PlatformClassLoader",
        "sun.misc.Launcher$AppClassLoader",
        "sun.misc.Launcher$ExtClassLoader",
    };
    const struct usp_jvm_layout *layout = &jvm->layout;
    uint64_t data = usp_jvm_read(jvm, klass, layout->class_loader_data);
    if (!data || (layout->loader_is_of_one_class.size
                      ? usp_jvm_read(jvm, data, layout->loader_is_of_one_class) != 0
                      : strstr(name, "Lambda") != NULL))
        return false;
    if (data == jvm->fields->permanent_loader || !usp_jvm_read(jvm, data, layout->loader_object))
        return true; /* the bootstrap loader has no object */
    USP_AUTO_FREE char *type =
        usp_jvm_class_name(jvm, class_of(jvm, usp_java_root(jvm, data, layout->loader_object)));
    for (size_t i = 0; type && i < USP_COUNT(loaders); i++)
        if (!strcmp(type, loaders[i]))
            jvm->fields->permanent_loader = data;
    return data == jvm->fields->permanent_loader;
}

uint32_t usp_java_int(struct usp_jvm *jvm, uint64_t object, enum usp_java_field field)
{
    return (uint32_t)usp_remote_number(jvm->remote, address_of(jvm, object, field),
                                       sizeof(uint32_t));
}

uint64_t usp_java_object(struct usp_jvm *jvm, uint64_t object, enum usp_java_field field)
{
    const struct usp_jvm_layout *layout = &jvm->layout;
    return layout->compresses_oops
               ? widen(jvm, usp_java_int(jvm, object, field), layout->oop_base, layout->oop_shift)
               : without_colour(jvm, usp_remote_word(jvm->remote, address_of(jvm, object, field)));
}

/* An array's length follows its class pointer. Up to JDK 22 the elements are word-aligned. */
static struct usp_bytes read_array(const struct usp_jvm *jvm, uint64_t array, size_t element_size,
                                   size_t most, void *buffer)
{
    enum {
        FIRST_UNPADDED = 23
    };
    const struct usp_jvm_layout *layout = &jvm->layout;
    size_t class_size = layout->compacts_headers     ? 0
                        : layout->compresses_classes ? 4
                                                     : USP_JVM_WORD;
    uint64_t length_at = array + USP_JVM_WORD + class_size;
    uint64_t start = length_at + sizeof(uint32_t);
    if (layout->release < FIRST_UNPADDED)
        start += start % USP_JVM_WORD;
    uint64_t size = usp_remote_number(jvm->remote, length_at, sizeof(uint32_t)) * element_size;
    return usp_remote_bytes(jvm->remote, start, USP_MIN(size, most), buffer);
}

char *usp_java_string(struct usp_jvm *jvm, uint64_t string)
{
    uint64_t array = usp_java_object(jvm, string, USP_STRING_VALUE);
    USP_AUTO_FREE char *type = array ? usp_jvm_class_name(jvm, class_of(jvm, array)) : NULL;
    bool has_chars = type && !strcmp(type, "[C");
    if (!has_chars && (!type || strcmp(type, "[B") != 0))
        return NULL;
    uint16_t units[LONGEST_STRING] = {0};
    size_t count;
    if (has_chars || (uint8_t)usp_java_int(jvm, string, USP_STRING_CODER)) {
        count = read_array(jvm, array, 1 + has_chars, sizeof units, units).size / sizeof *units;
    } else {
        uint8_t latin1[LONGEST_STRING];
        count = read_array(jvm, array, 1, sizeof latin1, latin1).size;
        for (size_t i = 0; i < count; i++)
            units[i] = latin1[i];
    }
    const uint16_t *broken = u16_check(units, count);
    count = broken ? (size_t)(broken - units) : count;
    size_t size;
    USP_AUTO_FREE uint8_t *text = count ? u16_to_u8(units, count, NULL, &size) : NULL;
    return text ? usp_format("%.*s", (int)size, text) : NULL;
}

uint64_t usp_java_heap_epoch(const struct usp_jvm *jvm)
{
    const struct usp_jvm_layout *layout = &jvm->layout;
    uint64_t heap = usp_jvm_read(jvm, 0, layout->java_heap);
    if (!heap || layout->uses_z || layout->uses_shenandoah || !layout->heap_is_collecting.size ||
        usp_jvm_read(jvm, heap, layout->heap_is_collecting))
        return 0;
    return 1 + usp_jvm_read(jvm, heap, layout->heap_collections);
}
