/*
 * flame_page TITLE SUMMARY < folded > page.html
 *
 * Writes the page of a tree that is known by construction. A line is "frame;frame;... COUNT", and
 * a frame is "name|module|file|flags", of which only the name is required. The flags are c
 * (command), k (kernel), j (Java), s (JavaScript), p (Python), r (Ruby), u (an unknown runtime) and
 * i (inlined). In the first three fields, %XX stands for any byte.
 */
#include "export/flame_page.h"
#include "base/alloc.h"

#include <ctype.h>
#include <string.h>

/* An entry of an stb_ds string map. */
struct index {
    char *key;
    uint32_t value;
};

struct builder {
    struct usp_call_tree tree;
    struct index *labels; /* by frame */
    struct index *calls;  /* by "parent label" */
    char **frames;        /* what the labels point into */
};

/* Takes the next field of a frame, and decodes it in place. */
static const char *take_field(char **rest)
{
    char *field = strsep(rest, "|");
    if (!field)
        return "";
    char *out = field;
    for (const char *next = field; *next; next++) {
        if (*next == '%' && isxdigit((uint8_t)next[1]) && isxdigit((uint8_t)next[2])) {
            *out++ = (char)strtoul((char[]){next[1], next[2], '\0'}, NULL, 16);
            next += 2;
        } else {
            *out++ = *next;
        }
    }
    *out = '\0';
    return field;
}

static const struct usp_frame_kind *kind_of(const char *flags)
{
    static const char letters[USP_STANDARD_KIND_COUNT] = {
        [USP_KIND_KERNEL] = 'k', [USP_KIND_JAVA] = 'j', [USP_KIND_JS] = 's',
        [USP_KIND_PYTHON] = 'p', [USP_KIND_RUBY] = 'r',
    };
    for (int kind = USP_KIND_KERNEL; kind < USP_STANDARD_KIND_COUNT; kind++)
        if (strchr(flags, letters[kind]))
            return &usp_standard_kinds[kind];
    return strchr(flags, 'u') ? &usp_unknown_kind : &usp_standard_kinds[USP_KIND_NATIVE];
}

static struct usp_call_info parse_label(char *frame)
{
    struct usp_call_info label = {.kind = USP_CALL_FUNCTION};
    label.name = take_field(&frame);
    label.module = take_field(&frame);
    label.file = take_field(&frame);
    const char *flags = take_field(&frame);
    label.inlined = strchr(flags, 'i') != NULL;
    if (strchr(flags, 'c'))
        label.kind = USP_CALL_COMMAND;
    else if (strstr(label.name, "[incomplete:") == label.name)
        label.kind = USP_CALL_INCOMPLETE;
    else
        label.frame_kind = kind_of(flags);
    return label;
}

static uint32_t find_label(struct builder *builder, const char *frame)
{
    if (shgeti(builder->labels, frame) < 0) {
        char *copy = usp_strdup(frame);
        arrput(builder->frames, copy);
        shput(builder->labels, frame, arrlenu(builder->tree.infos));
        arrput(builder->tree.infos, parse_label(copy));
    }
    return shget(builder->labels, frame);
}

static uint32_t find_call(struct builder *builder, uint32_t parent, uint32_t label)
{
    USP_AUTO_FREE char *key = usp_format("%u %u", parent, label);
    if (shgeti(builder->calls, key) < 0) {
        shput(builder->calls, key, arrlenu(builder->tree.calls));
        arrput(builder->tree.calls, ((struct usp_call){.parent = parent, .info = label}));
    }
    return shget(builder->calls, key);
}

static void add_stack(struct builder *builder, char *line)
{
    char *space = strrchr(line, ' ');
    if (!space)
        return;
    *space = '\0';
    uint64_t samples = strtoull(space + 1, NULL, 10);
    uint32_t call = 0;
    while (line)
        call = find_call(builder, call, find_label(builder, strsep(&line, ";")));
    builder->tree.calls[call].self += samples;
    builder->tree.calls[call].self_weight += samples;
}

static void builder_init(struct builder *builder)
{
    *builder = (struct builder){0};
    sh_new_arena(builder->labels);
    sh_new_arena(builder->calls);
    arrput(builder->tree.infos, ((struct usp_call_info){"all", "", "", USP_CALL_ALL, false, NULL}));
    arrput(builder->tree.calls, (struct usp_call){0});
}

static void builder_deinit(struct builder *builder)
{
    USP_EACH (frame, builder->frames)
        free(*frame);
    arrfree(builder->frames);
    shfree(builder->labels);
    shfree(builder->calls);
    usp_call_tree_deinit(&builder->tree);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: flame_page TITLE SUMMARY < folded > page.html\n", stderr);
        return 2;
    }
    struct builder builder;
    builder_init(&builder);
    USP_AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;)
        add_stack(&builder, line);
    usp_call_tree_sum(&builder.tree);
    struct usp_flame_page page = {.title = argv[1], .summary = argv[2], .tree = &builder.tree};
    usp_flame_page_write(&page, stdout);
    builder_deinit(&builder);
    return 0;
}
