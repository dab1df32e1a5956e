/*
 * A fiber's first function is fiber_entry, which has no symbol in a stripped file. It is entered by
 * a return instruction, and never returns. Its return address is 0 on x86-64, and its own start on
 * aarch64. See Ruby's coroutine/ folder.
 */
#include "runtime/ruby/fibers.h"

#include "runtime/evaluator.h"

void usp_ruby_end_at_fiber(const struct usp_runtime *runtime, size_t first, struct usp_stack *stack)
{
    const struct usp_module *module = runtime->file->module;
    bool has_link = usp_has_link_register(module->object->arch);
    /* The walker takes a function's start for a root too, but keeps it as a frame. */
    if (has_link ? stack->end == USP_END_ROOT && stack->frames[stack->count - 1].is_return_address
                 : stack->end != USP_END_BAD_RETURN_ADDRESS)
        return;
    for (size_t i = has_link ? first : stack->count - 1; i < stack->count; i++) {
        const struct usp_frame *frame = &stack->frames[i];
        uint64_t address = usp_frame_instruction(frame) - runtime->bias;
        struct usp_range function;
        if (!frame->is_return_address || !usp_object_segment(module->object, address) ||
            !usp_lazy_table_extent(module->table, address, &function))
            continue;
        bool returns_to_itself =
            i + 1 < stack->count && frame[1].address - runtime->bias == function.start;
        if ((returns_to_itself ||
             (i + 1 == stack->count && stack->end == USP_END_BAD_RETURN_ADDRESS)) &&
            !usp_function_may_return(module, function)) {
            stack->count = i + 1;
            stack->end = USP_END_ROOT;
        }
    }
}
