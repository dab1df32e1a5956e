/*
 * A method entry has an owner: a class, a module, or the singleton class of one. From 3.3 a class's
 * name and a singleton's object are fields. Before that they are hidden instance variables, which
 * 3.1 keeps in a hash table, and 3.2 in an array that the class's shape describes.
 */
#include "runtime/ruby/classes.h"

#include "runtime/ruby/capture.h"
#include "runtime/ruby/ids.h"
#include "runtime/text.h"

enum {
    MOST_VARIABLES = 4096,
    SHAPE_ID_SHIFT = 32,
    SEARCHED_VM_SIZE = 2048,
    ID_SCOPE_MASK = 0x0e, /* 0 in a hidden variable's id, as in a local's */
};

struct table_entry {
    uint64_t hash, key, value;
};

/* 3.2's rb_shape_t. */
struct shape {
    uint64_t edges;
    uint64_t variable;
    uint32_t next_index;
    uint32_t capacity;
    uint32_t type_and_pool;
    uint32_t parent;
};

static struct usp_capturer *capturer_of(const struct usp_ruby_classes *classes)
{
    return &classes->interpreter->reader.capturer;
}

const char *usp_ruby_text_at(struct usp_interpreter *interpreter, struct usp_range bytes)
{
    char text[USP_LONGEST_NAME + 1];
    size_t size = USP_MIN(bytes.end - bytes.start, USP_LONGEST_NAME);
    text[size] = '\0';
    return bytes.start && usp_capturer_fetch(&interpreter->reader.capturer, bytes.start, size, text)
               ? usp_frame_infos_text(interpreter->runtime->infos, text)
               : NULL;
}

static bool is_hidden_variable(const struct usp_ruby_classes *classes, uint64_t id,
                               const char *name)
{
    if (!id || id & ID_SCOPE_MASK)
        return false;
    char text[sizeof "__classpath__"];
    struct usp_range bytes = usp_ruby_id_name(capturer_of(classes), classes->ids, id);
    size_t length = strlen(name);
    return bytes.end - bytes.start == length &&
           usp_capturer_fetch(capturer_of(classes), bytes.start, length, text) &&
           !memcmp(text, name, length);
}

static uint64_t variable_in_table(const struct usp_ruby_classes *classes, uint64_t class,
                                  const char *name)
{
    struct usp_capturer *capturer = capturer_of(classes);
    const struct usp_ruby_layout *layout = &capturer->config.ruby.layout;
    uint64_t extension = usp_peek(capturer, class + layout->class_extension);
    uint64_t table = usp_peek(capturer, extension + layout->class_variables);
    uint64_t count = USP_MIN(usp_peek(capturer, table + USP_RUBY_TABLE_BOUND), MOST_VARIABLES);
    uint64_t entries = usp_peek(capturer, table + USP_RUBY_TABLE_ENTRIES);
    struct table_entry entry;
    for (uint64_t i = 0; i < count; i++)
        if (usp_capturer_fetch(capturer, entries + i * sizeof entry, sizeof entry, &entry) &&
            entry.hash != UINT64_MAX && is_hidden_variable(classes, entry.key, name))
            return entry.value;
    return 0;
}

/*
 * The list's offset in the VM depends on the C library. It is followed by the root shape, which is
 * its first, so the same address stands there twice.
 */
static uint64_t find_shapes(const struct usp_ruby_classes *classes)
{
    struct usp_capturer *capturer = capturer_of(classes);
    const struct usp_runtime *runtime = classes->interpreter->runtime;
    struct usp_variable variable =
        usp_variable_named(runtime->file->module->object, "ruby_current_vm_ptr");
    variable.address += runtime->bias;
    uint64_t vm = usp_peek(capturer, usp_resolve(capturer, variable));
    uint64_t words[SEARCHED_VM_SIZE / USP_RUBY_WORD];
    if (!usp_capturer_fetch(capturer, vm, sizeof words, words))
        return 0;
    struct shape root;
    for (size_t i = 1; i < USP_COUNT(words); i++)
        if (words[i] && words[i] == words[i - 1] &&
            usp_capturer_fetch(capturer, words[i], sizeof root, &root) &&
            root.parent == UINT32_MAX && !root.variable && !root.next_index)
            return words[i];
    return 0;
}

static uint64_t variable_in_shape(struct usp_ruby_classes *classes, uint64_t class,
                                  const char *name)
{
    struct usp_capturer *capturer = capturer_of(classes);
    classes->shapes = classes->shapes ?: find_shapes(classes);
    uint64_t values = usp_peek(capturer, class + capturer->config.ruby.layout.class_variables);
    struct shape shape = {.parent = (uint32_t)(usp_peek(capturer, class) >> SHAPE_ID_SHIFT)};
    for (size_t i = 0; i < MOST_VARIABLES && classes->shapes && shape.parent != UINT32_MAX; i++) {
        if (!usp_capturer_fetch(capturer, classes->shapes + shape.parent * sizeof shape,
                                sizeof shape, &shape))
            break;
        if (is_hidden_variable(classes, shape.variable, name))
            return usp_peek(capturer, values + (shape.next_index - UINT64_C(1)) * USP_RUBY_WORD);
    }
    return 0;
}

/* `offset` is 0 in the releases that keep the property in the hidden variable `name`. */
static uint64_t property_of(struct usp_ruby_classes *classes, uint64_t class, uint16_t offset,
                            const char *name)
{
    if (offset)
        return usp_peek(capturer_of(classes), class + offset);
    return capturer_of(classes)->config.ruby.layout.class_extension
               ? variable_in_table(classes, class, name)
               : variable_in_shape(classes, class, name);
}

/* Brings a class or a module into view, as usp_ruby_view_object does. */
static uint64_t view_class(struct usp_capturer *capturer, uint64_t value)
{
    return usp_ruby_view_object(capturer, value, USP_RUBY_T_CLASS)
               ?: usp_ruby_view_object(capturer, value, USP_RUBY_T_MODULE);
}

/* Any other name is a temporary one, such as #<Module:0x00007f>::Inner, and differs in each run. */
static bool is_constant_path(const char *name)
{
    static const char allowed[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZ_:0123456789abcdefghijklmnopqrstuvwxyz";
    for (const char *at = name; *at; at++)
        if ((uint8_t)*at < 0x80 && !strchr(allowed, *at))
            return false;
    return (*name >= 'A' && *name <= 'Z') || (uint8_t)*name >= 0x80;
}

/* Returns NULL if the owner has no lasting name. Sets the sign that goes after the name. */
static const char *name_of_owner(struct usp_ruby_classes *classes, uint64_t owner, char *sign)
{
    struct usp_capturer *capturer = capturer_of(classes);
    const struct usp_ruby_layout *layout = &capturer->config.ruby.layout;
    owner = view_class(capturer, owner);
    if (!owner)
        return NULL;
    *sign = usp_viewed(capturer, 0) & layout->singleton_flag &&
                    (usp_viewed(capturer, 0) & USP_RUBY_T_MASK) == USP_RUBY_T_CLASS
                ? '.'
                : '#';
    if (*sign == '.')
        owner =
            view_class(capturer, property_of(classes, owner, layout->class_object, "__attached__"));
    uint64_t path = owner ? property_of(classes, owner, layout->class_path, "__classpath__") : 0;
    const char *name = usp_ruby_text_at(classes->interpreter, usp_ruby_text(capturer, path));
    return name && is_constant_path(name) ? name : NULL;
}

/* Returns the method's definition and its owner, or 0 if the entry is now another method's. */
static uint64_t definition_of(struct usp_capturer *capturer,
                              const struct usp_captured_frame *method, uint64_t *owner)
{
    const struct usp_ruby_layout *layout = &capturer->config.ruby.layout;
    if (usp_ruby_view_memo(capturer, usp_captured_code(method)) != USP_RUBY_MEMO_METHOD)
        return 0;
    uint64_t definition = usp_viewed(capturer, layout->method_definition);
    *owner = usp_viewed(capturer, layout->method_owner);
    return usp_peek(capturer, definition + layout->definition_serial) == usp_captured_word(method)
               ? definition
               : 0;
}

/* Returns where the method's name starts in a label such as "block in call", or NULL. */
static const char *method_in_label(const struct usp_ruby_classes *classes, uint64_t definition,
                                   const char *label)
{
    struct usp_capturer *capturer = capturer_of(classes);
    const struct usp_ruby_layout *layout = &capturer->config.ruby.layout;
    uint64_t iseq = usp_peek(capturer, definition + layout->definition_iseq);
    if (!usp_ruby_view_object(capturer, iseq, USP_RUBY_T_IMEMO))
        return NULL;
    uint64_t own = usp_peek(capturer, usp_viewed(capturer, layout->iseq_body) + layout->body_label);
    const char *name = usp_ruby_text_at(classes->interpreter, usp_ruby_text(capturer, own));
    const char *last_word = strrchr(label, ' ') ? strrchr(label, ' ') + 1 : label;
    return name && !strcmp(name, last_word) ? last_word : NULL;
}

const char *usp_ruby_qualified_label(struct usp_ruby_classes *classes,
                                     const struct usp_captured_frame *method, const char *label,
                                     bool is_native)
{
    struct usp_capturer *capturer = capturer_of(classes);
    uint64_t owner;
    char sign;
    uint64_t definition = usp_captured_code(method) ? definition_of(capturer, method, &owner) : 0;
    if (!definition)
        return label;
    const char *name = is_native ? label : method_in_label(classes, definition, label);
    const char *class = name ? name_of_owner(classes, owner, &sign) : NULL;
    /* A method keeps its owner alive, so what was read holds if the method is still there. */
    if (!class || !definition_of(capturer, method, &owner))
        return label;
    USP_AUTO_FREE char *whole =
        usp_format("%.*s%s%c%s", (int)(name - label), label, class, sign, name);
    return usp_frame_infos_text(classes->interpreter->runtime->infos, whole);
}
