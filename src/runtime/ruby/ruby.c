#include "base/cursor.h"
#include "base/prefix.h"
#include "object/symbols.h"
#include "runtime/evaluator.h"
#include "runtime/ruby/fibers.h"
#include "runtime/ruby/ids.h"
#include "runtime/ruby/lines.h"
#include "runtime/ruby/yjit.h"
#include "runtime/text.h"
#include "runtime/weaver.h"

enum {
    /* How far from the thread pointer the variables of a program's first libraries are sought. */
    THREAD_STORAGE_REACH = 16 << 10,
    MOST_SEARCHES = 16,
};

static const struct usp_ruby_layout layouts[] = {
#include "runtime/ruby/releases.inc"
};

struct ruby {
    struct usp_weaver weaver;
    uint64_t ids;
    unsigned search_count;
};

static const char *text_at(struct usp_weaver *weaver, struct usp_range bytes)
{
    char text[USP_LONGEST_NAME + 1];
    size_t size = USP_MIN(bytes.end - bytes.start, USP_LONGEST_NAME);
    text[size] = '\0';
    return bytes.start && usp_glimpser_fetch(&weaver->taker.glimpser, bytes.start, size, text)
               ? usp_captions_text(&weaver->runtime->captions, text)
               : NULL;
}

static bool is_as_glimpsed(struct usp_glimpser *glimpser, const struct usp_glimpsed *frame)
{
    usp_glimpser_forget(glimpser);
    return usp_ruby_view_body(glimpser, usp_glimpsed_code(frame)) &&
           usp_ruby_fingerprint(glimpser) == frame->fingerprint;
}

static enum usp_finding describe(struct usp_weaver *weaver, const struct usp_glimpsed *frame,
                                 struct usp_caption *caption)
{
    struct usp_glimpser *glimpser = &weaver->taker.glimpser;
    const struct usp_ruby_layout *layout = &glimpser->recipe.ruby.layout;
    uint64_t code = usp_glimpsed_code(frame);
    if (usp_glimpsed_flags(frame) & USP_GLIMPSED_IS_NATIVE) {
        caption->traits.execution = USP_EXECUTION_STUB;
        caption->function =
            text_at(weaver, usp_ruby_id_name(glimpser, ((struct ruby *)weaver)->ids, code));
        return caption->function ? USP_FOUND_FUNCTION : USP_FOUND_OTHER_CODE;
    }
    if (!is_as_glimpsed(glimpser, frame) || !usp_ruby_view_body(glimpser, code))
        return USP_FOUND_OTHER_CODE;
    uint64_t label = usp_viewed(glimpser, layout->body_label);
    uint64_t path = usp_viewed(glimpser, layout->body_path);
    /* YJIT writes a frame's PC only before it calls. */
    caption->traits.is_approximate =
        frame->position > (uint32_t)usp_viewed(glimpser, layout->body_words);
    caption->line = usp_ruby_line(glimpser, caption->traits.is_approximate ? 0 : frame->position);
    caption->function = text_at(weaver, usp_ruby_text(glimpser, label));
    caption->file = text_at(weaver, usp_ruby_path(glimpser, path));
    return caption->function && caption->file && is_as_glimpsed(glimpser, frame)
               ? USP_FOUND_FUNCTION
               : USP_FOUND_OTHER_CODE;
}

/* Whether it is the context that some thread is running. */
static bool is_context(struct usp_glimpser *glimpser, uint64_t address)
{
    const struct usp_ruby_layout *layout = &glimpser->recipe.ruby.layout;
    if (!address || !usp_view(glimpser, address, layout->context_thread))
        return false;
    uint64_t size = usp_viewed(glimpser, layout->context_stack_words) * USP_RUBY_WORD;
    uint64_t depth = usp_viewed(glimpser, layout->context_stack) + size -
                     usp_viewed(glimpser, layout->context_frame);
    uint64_t thread = usp_viewed(glimpser, layout->context_thread);
    return depth && depth < size && depth % layout->frame_size == 0 &&
           usp_peek(glimpser, thread + layout->thread_context) == address;
}

/* The C library decides where a thread's variables go: below its pointer, or on aarch64 above. */
static bool find_context_slot(struct ruby *ruby, uint64_t thread_pointer)
{
    struct usp_glimpser *glimpser = &ruby->weaver.taker.glimpser;
    bool is_above = usp_has_link_register(ruby->weaver.runtime->module->object->arch);
    for (int64_t distance = USP_RUBY_WORD; distance < THREAD_STORAGE_REACH;
         distance += USP_RUBY_WORD) {
        int64_t slot = glimpser->recipe.ruby.context_slot = is_above ? distance : -distance;
        if (is_context(glimpser, usp_peek(glimpser, thread_pointer + (uint64_t)slot)))
            return true;
    }
    return false;
}

/* With a thread in its evaluator, Ruby has started. */
static void complete_recipe(struct ruby *ruby, uint64_t thread_pointer)
{
    struct usp_glimpser *glimpser = &ruby->weaver.taker.glimpser;
    struct usp_runtime *runtime = ruby->weaver.runtime;
    ruby->ids = ruby->ids ?: usp_ruby_find_ids(runtime, glimpser);
    if (ruby->ids && find_context_slot(ruby, thread_pointer))
        glimpser->recipe.kind = USP_RECIPE_RUBY;
    else if (usp_peek(glimpser, runtime->bias + ruby->weaver.evaluator->start)) /* it still lives */
        ruby->search_count++;
}

static bool weave(void *state, const struct usp_moment *moment, size_t first,
                  struct usp_stack *stack)
{
    struct ruby *ruby = state;
    const struct usp_recipe *recipe = &ruby->weaver.taker.glimpser.recipe;
    usp_ruby_end_at_fiber(ruby->weaver.runtime, first, stack);
    if (ruby->search_count == MOST_SEARCHES)
        return false;
    if (!recipe->kind && moment->thread_pointer &&
        usp_weaver_count_evaluators(&ruby->weaver, first, stack))
        complete_recipe(ruby, moment->thread_pointer);
    if (ruby->search_count == MOST_SEARCHES ||
        (ruby->search_count && !recipe->kind && usp_moment_is_still(moment)))
        usp_runtime_warn(ruby->weaver.runtime, "%s of this Ruby 3.%u cannot be found",
                         ruby->ids ? "the threads" : "the symbols", recipe->ruby.layout.minor);
    return usp_weaver_weave(&ruby->weaver, moment, first, stack);
}

static const struct usp_ruby_layout *layout_of(const struct usp_object *object,
                                               struct usp_error *error)
{
    struct usp_cursor cursor = usp_cursor_over(
        usp_object_bytes_at(object, usp_object_symbol_extent(object, "ruby_version").start));
    const char *version = usp_read_string(&cursor);
    for (size_t i = 0; i < USP_COUNT(layouts); i++) {
        USP_AUTO_FREE char *start = usp_format("3.%u.", layouts[i].minor);
        if (usp_starts_with(version, start))
            return &layouts[i];
    }
    usp_fail(error, "it is Ruby %.20s, and only 3.%u to 3.%u are known", version, layouts[0].minor,
             layouts[USP_COUNT(layouts) - 1].minor);
    return NULL;
}

/* From 3.3 it is not exported. */
static struct usp_range evaluator_of(const struct usp_module *module)
{
    struct usp_range named = usp_object_symbol_extent(module->object, "rb_vm_exec");
    return named.start ? named
                       : usp_function_tail_callee(
                             module, usp_object_symbol_extent(module->object, "rb_iseq_eval"));
}

static void *create(struct usp_runtime *runtime, struct usp_error *error)
{
    const struct usp_ruby_layout *layout = layout_of(runtime->module->object, error);
    if (!layout || !usp_runtime_is_64_bit(runtime, error))
        return NULL;
    struct usp_range evaluator = evaluator_of(runtime->module);
    if (!evaluator.start) {
        usp_fail(error, "rb_vm_exec cannot be found in this Ruby 3.%u", layout->minor);
        return NULL;
    }
    struct ruby *ruby = USP_NEW(struct ruby);
    struct usp_weaver *weaver = &ruby->weaver;
    weaver->taker.glimpser.recipe.ruby.layout = *layout;
    weaver->steps = (struct usp_glimpse_steps){usp_ruby_glimpse_begin, usp_ruby_glimpse_step};
    weaver->describe = describe;
    usp_weaver_init(weaver, runtime, evaluator);
    return ruby;
}

const struct usp_runtime_kind usp_ruby = {
    .frame_kind = USP_KIND_RUBY,
    .language = "Ruby",
    .file_names = {"ruby*", "libruby*"},
    .symbol = "ruby_version",
    .needs_glimpses = true,
    .create = create,
    .destroy = usp_weaver_destroy,
    .walk = usp_yjit_walk,
    .weave = weave,
};
