#include "input/stack_builder.h"

#include "base/prefix.h"
#include "symbol/symbol.h"
#include "walk/stack.h"

void usp_stack_builder_deinit(struct usp_stack_builder *builder)
{
    arrfree(builder->lines);
    arrfree(builder->frames);
    arrfree(builder->text);
}

usp_id usp_build_string(struct usp_stack_builder *builder, const void *text, size_t length)
{
    if (!length)
        return 0;
    arrsetlen(builder->text, length + 1);
    memcpy(builder->text, text, length);
    builder->text[length] = '\0';
    return usp_profile_string(builder->profile, builder->text);
}

/* An address may be missing, or be that of several processes, so the lines are part of the key. */
usp_id usp_build_frame(struct usp_stack_builder *builder, struct usp_location location,
                       uint64_t address, usp_id via)
{
    location.line_count = (uint32_t)USP_MIN(arrlenu(builder->lines), USP_MAX_INLINED);
    if (location.line_count)
        builder->lines[location.line_count - 1] = arrlast(builder->lines);
    usp_id id = usp_profile_runtime_location(builder->profile, location, builder->lines);
    USP_CLEAR(builder->lines);
    return usp_profile_frame(builder->profile, (struct usp_profile_frame){address, id, via});
}

void usp_build_stack(struct usp_stack_builder *builder, struct usp_trace *trace)
{
    size_t depth = USP_MIN(arrlenu(builder->frames), USP_MAX_FRAMES);
    if (depth < arrlenu(builder->frames))
        trace->end = usp_profile_string(builder->profile, usp_end_name(USP_END_DEPTH_LIMIT));
    trace->stack = 0;
    while (depth--)
        trace->stack = usp_profile_node(builder->profile,
                                        (struct usp_node){trace->stack, builder->frames[depth]});
    USP_CLEAR(builder->frames);
}

static usp_id label_text(struct usp_stack_builder *builder, const char *text)
{
    size_t length = strnlen(text, USP_LONGEST_LABEL);
    if (text[length])
        usp_profile_note(builder->profile, "labels of more than 255 bytes were cut short");
    while (length && (text[length] & 0xc0) == 0x80) /* the middle of a UTF-8 character */
        length--;
    return usp_build_string(builder, text, length);
}

void usp_build_label(struct usp_stack_builder *builder, struct usp_trace *trace, const char *key,
                     const char *value)
{
    struct usp_profile *profile = builder->profile;
    struct usp_profile_label label = {trace->labels, label_text(builder, key),
                                      label_text(builder, value)};
    if (usp_label_count(profile, trace->labels) == USP_MOST_LABELS)
        usp_profile_note(profile, "samples with more than 64 labels have lost the others");
    else if (usp_label_value(profile, trace->labels, profile->strings[label.key]))
        usp_profile_note(profile, "labels with several values have kept only the last");
    else
        trace->labels = usp_profile_label(profile, label);
}

bool usp_is_kernel_code(const char *path, uint64_t address)
{
    const char *name = basename(path);
    const char *module_ending = strstr(name, ".ko");
    return address >> 56 == 0xff || usp_starts_with(name, "[kernel") ||
           usp_starts_with(name, "vmlinux") || (module_ending && strchr(".", module_ending[3]));
}

struct usp_value_type usp_value_type_named(const char *event)
{
    static const struct usp_value_type of_go[] = {
        {"alloc_objects", "", USP_UNIT_COUNT, "allocated"},
        {"alloc_space", "", USP_UNIT_BYTES, "allocated"},
        {"inuse_objects", "", USP_UNIT_COUNT, "in use"},
        {"inuse_space", "", USP_UNIT_BYTES, "in use"},
        {"contentions", "", USP_UNIT_COUNT, "contentions"},
        {"delay", "", USP_UNIT_NANOSECONDS, "blocked"},
        {"goroutine", "", USP_UNIT_COUNT, "goroutines"},
        {"threadcreate", "", USP_UNIT_COUNT, "threads"},
    };
    for (size_t i = 0; i < USP_COUNT(of_go); i++)
        if (!strcmp(of_go[i].event, event))
            return of_go[i];
    struct usp_value_type type = usp_standard_value_type(event);
    if (type.name == event)
        type.name = "";
    return type;
}

void usp_add_bad_line(struct usp_bad_lines *lines, size_t number, const char *why)
{
    if (lines->count++)
        return;
    lines->first = number;
    usp_fail(&lines->why, "%s", why);
}

enum usp_outcome usp_outcome_of_lines(const struct usp_bad_lines *lines,
                                      const struct usp_profile *profile, struct usp_error *error)
{
    if (!lines->count)
        return USP_WHOLE;
    if (lines->count == 1)
        usp_fail(error, "line %zu: %s", lines->first, lines->why.message);
    else
        usp_fail(error, "line %zu: %s (%zu bad lines in all)", lines->first, lines->why.message,
                 lines->count);
    return profile->sample_count ? USP_PARTIAL : USP_NOTHING;
}
