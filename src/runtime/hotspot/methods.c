#include "runtime/hotspot/methods.h"

#include "runtime/hotspot/heap.h"
#include "runtime/hotspot/text.h"

enum {
    MOST_METHODS = 1 << 17,
    LARGEST_HEADER = 128,
    /* The worst case is eleven bytes per instruction, but real tables have one or two per line. */
    LARGEST_LINE_TABLE = 256 << 10,
};

struct java_class {
    const char *name;
    const char *file;
    uint64_t pool_cache;
    uint64_t pool_length;
    struct usp_jvm_age age;
    bool is_permanent; /* its loader is never unloaded */
    bool is_outdated;  /* redefined, so the JVM frees it uncounted once no frame uses it */
};

struct usp_jvm_methods {
    struct {
        uint64_t key;
        struct usp_jvm_method value;
    } * methods;
    struct {
        uint64_t key; /* the address of the class's constant pool */
        struct java_class value;
    } * classes;
};

struct usp_jvm_methods *usp_jvm_methods_create(void)
{
    return USP_NEW(struct usp_jvm_methods);
}

static void forget_all(struct usp_jvm_methods *known)
{
    for (size_t i = 0; i < hmlenu(known->methods); i++)
        free((void *)known->methods[i].value.line_table.data);
    hmfree(known->methods);
    hmfree(known->classes);
}

void usp_jvm_methods_destroy(struct usp_jvm_methods *methods)
{
    forget_all(methods);
    free(methods);
}

static const char *interned(struct usp_jvm *jvm, const char *text)
{
    return text ? usp_frame_infos_text(jvm->runtime->infos, text) : NULL;
}

static struct java_class read_class(struct usp_jvm *jvm, uint64_t pool)
{
    const struct usp_jvm_layout *layout = &jvm->layout;
    uint8_t buffer[LARGEST_HEADER];
    struct usp_bytes header = usp_remote_bytes(jvm->remote, pool, sizeof buffer, buffer);
    uint64_t klass = usp_jvm_pick(header, layout->pool_class);
    USP_AUTO_FREE char *name = usp_jvm_class_name(jvm, klass);
    USP_AUTO_FREE char *file =
        usp_jvm_pool_symbol(jvm, pool,
                            layout->pool_file.size ? usp_jvm_pick(header, layout->pool_file)
                                                   : usp_jvm_read(jvm, klass, layout->class_file));
    uint64_t current_pool = usp_jvm_read(jvm, klass, layout->class_pool);
    bool is_permanent = name && usp_java_class_is_permanent(jvm, klass, name);
    return (struct java_class){interned(jvm, name),
                               interned(jvm, file),
                               usp_jvm_pick(header, layout->pool_cache),
                               usp_jvm_pick(header, layout->pool_length),
                               usp_jvm_age_of_new(jvm, &jvm->freshness.classes),
                               is_permanent,
                               current_pool && current_pool != pool};
}

static bool still_holds(struct usp_jvm *jvm, struct usp_jvm_age age, bool is_permanent,
                        bool is_outdated)
{
    return usp_jvm_is_unchanged(jvm, &jvm->freshness.classes, age, is_permanent) &&
           (!is_outdated || age.seen_ns == jvm->freshness.sample_ns);
}

static struct java_class class_of(struct usp_jvm *jvm, uint64_t pool, uint64_t pool_cache)
{
    struct java_class old = hmget(jvm->methods->classes, pool);
    if (old.name && (!pool_cache || pool_cache == old.pool_cache) &&
        still_holds(jvm, old.age, old.is_permanent, old.is_outdated))
        return old;
    struct java_class anew = read_class(jvm, pool);
    /*
     * Only a permanent class keeps its earlier age. Any other may have been replaced and then
     * loaded again, at the very same addresses.
     */
    if (old.is_permanent && anew.name == old.name &&
        old.age.seen_ns > jvm->freshness.redefined_at_ns)
        anew.age.since_ns = USP_MIN(anew.age.since_ns, old.age.since_ns);
    if (anew.name)
        hmput(jvm->methods->classes, pool, anew);
    return anew;
}

static bool read_method(struct usp_jvm *jvm, uint64_t address, uint64_t pool_cache,
                        struct usp_jvm_method *method)
{
    const struct usp_jvm_layout *layout = &jvm->layout;
    uint8_t buffer[LARGEST_HEADER];
    uint64_t constant = usp_jvm_read(jvm, address, layout->method_constant);
    struct usp_bytes header = usp_remote_bytes(jvm->remote, constant, sizeof buffer, buffer);
    uint64_t pool = usp_jvm_pick(header, layout->constant_pool);
    uint64_t name_index = usp_jvm_pick(header, layout->constant_name);
    uint64_t start = constant + layout->sizeof_constant.at;
    struct usp_range tables = {start + usp_jvm_pick(header, layout->constant_code_size),
                               constant +
                                   usp_jvm_pick(header, layout->constant_words) * USP_JVM_WORD};
    if (!pool || tables.start > tables.end)
        return false;
    struct java_class holder = class_of(jvm, pool, pool_cache);
    USP_AUTO_FREE char *name = holder.name && name_index < holder.pool_length
                                   ? usp_jvm_pool_symbol(jvm, pool, name_index)
                                   : NULL;
    if (!name)
        return false;
    USP_AUTO_FREE char *whole_name = usp_format("%s.%s", holder.name, name);
    *method = (struct usp_jvm_method){.name = interned(jvm, whole_name),
                                      .file = holder.file,
                                      .bytecode = {start, tables.start},
                                      .pool_cache = holder.pool_cache,
                                      .is_permanent = holder.is_permanent,
                                      .is_outdated = holder.is_outdated};
    tables.end = USP_MIN(tables.end, tables.start + LARGEST_LINE_TABLE);
    if (usp_jvm_pick(header, layout->constant_flags) & layout->has_lines.at)
        method->line_table = usp_remote_copy(jvm->remote, tables, LARGEST_LINE_TABLE);
    /* A method is as old as its class, unless the class was unloaded during these reads. */
    struct usp_jvm_freshness *freshness = &jvm->freshness;
    method->age = usp_jvm_age_of_new(jvm, &freshness->classes);
    method->age.since_ns = holder.is_permanent && freshness->redefined_at_ns < freshness->sample_ns
                               ? holder.age.since_ns
                               : USP_MAX(holder.age.since_ns, method->age.since_ns);
    return true;
}

static struct usp_jvm_method *renew(struct usp_jvm *jvm, uint64_t address, uint64_t pool_cache)
{
    struct usp_jvm_methods *known = jvm->methods;
    struct usp_jvm_method method;
    if (!read_method(jvm, address, pool_cache, &method))
        return NULL;
    struct usp_jvm_method old = hmget(known->methods, address);
    free((void *)old.line_table.data);
    if (!old.name && hmlenu(known->methods) == MOST_METHODS)
        forget_all(known);
    hmput(known->methods, address, method);
    return &hmgetp(known->methods, address)->value;
}

static bool has_cache(const struct usp_jvm_method *method, uint64_t pool_cache)
{
    return !pool_cache || method->pool_cache == pool_cache;
}

struct usp_jvm_method *usp_jvm_method_at(struct usp_jvm *jvm, uint64_t address, uint64_t pool_cache)
{
    ptrdiff_t index = hmgeti(jvm->methods->methods, address);
    struct usp_jvm_method *method = index < 0 ? NULL : &jvm->methods->methods[index].value;
    if (!method || !has_cache(method, pool_cache) ||
        !still_holds(jvm, method->age, method->is_permanent, method->is_outdated))
        method = renew(jvm, address, pool_cache);
    return method && has_cache(method, pool_cache) &&
                   method->age.since_ns <= jvm->freshness.sample_ns
               ? method
               : NULL;
}

static int64_t read_signed(const struct usp_jvm *jvm, struct usp_cursor *cursor)
{
    uint32_t zigzag = usp_jvm_read_packed(jvm, cursor);
    return (int64_t)(zigzag >> 1) ^ -(int64_t)(zigzag & 1);
}

/* The rows are not sorted, and each is stored as a delta from the previous one (method.cpp). */
static uint32_t line_at(const struct usp_jvm *jvm, struct usp_bytes table, int64_t index)
{
    enum {
        LONG_ROW = 0xff,
        LINE_BITS = 3
    };
    struct usp_cursor cursor = usp_cursor_over(table);
    int64_t start = 0;
    int64_t line = 0;
    int64_t best_start = 0;
    int64_t best_line = 0;
    for (uint8_t byte; (byte = usp_read_u8(&cursor));) {
        start += byte == LONG_ROW ? read_signed(jvm, &cursor) : byte >> LINE_BITS;
        line += byte == LONG_ROW ? read_signed(jvm, &cursor) : byte % (1 << LINE_BITS);
        if (start == index)
            return (uint16_t)line;
        if (start < index && start >= best_start) {
            best_start = start;
            best_line = line;
        }
    }
    return (uint16_t)best_line;
}

struct usp_frame_info usp_jvm_method_info(const struct usp_jvm *jvm,
                                          const struct usp_jvm_method *method, int64_t index)
{
    return (struct usp_frame_info){.function = method->name,
                                   .file = method->file,
                                   .line = line_at(jvm, method->line_table, index),
                                   .kind = &usp_standard_kinds[USP_KIND_JAVA]};
}
