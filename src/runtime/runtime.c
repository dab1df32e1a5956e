#include "runtime/runtime.h"

#include "base/clock.h"
#include "runtime/evaluator.h"

#include <stdarg.h>
#include <stdio.h>

void usp_runtime_warn(struct usp_runtime *runtime, const char *format, ...)
{
    struct usp_error cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.message, sizeof cause.message, format, arguments);
    va_end(arguments);
    const struct usp_runtime_file *file = runtime->file;
    if (!runtime->warning)
        runtime->warning = usp_format("no %s frames from %s: %s", file->kind->frame_kind->language,
                                      file->module->identity.path, cause.message);
}

void usp_runtime_note_gap(struct usp_runtime *runtime, const char *cause)
{
    runtime->has_gap = true;
    free(runtime->gap_note);
    runtime->gap_note = cause ? usp_format("some stacks lack %s frames: %s",
                                           runtime->file->kind->frame_kind->language, cause)
                              : NULL;
}

bool usp_runtime_is_evaluator(const struct usp_runtime *runtime, const struct usp_frame *frame)
{
    return usp_ranges_hold(runtime->file->evaluator, usp_frame_instruction(frame) - runtime->bias);
}

bool usp_runtime_holds(const struct usp_runtime *runtime, const struct usp_frame *frame)
{
    return usp_object_segment(runtime->file->module->object,
                              usp_frame_instruction(frame) - runtime->bias);
}

void usp_runtime_note_late_read(struct usp_runtime *runtime)
{
    enum {
        URGENT_SAMPLES = 200
    };
    runtime->urgent_count = URGENT_SAMPLES;
    runtime->calm_since_ns += (usp_now_ns() - runtime->calm_since_ns) / 2;
}

uint32_t usp_runtime_unknown_info(struct usp_runtime *runtime)
{
    return usp_frame_infos_add(runtime->infos,
                               (struct usp_frame_info){.kind = runtime->file->kind->frame_kind});
}

uint32_t usp_runtime_stub_info(struct usp_runtime *runtime, const char *name)
{
    struct usp_frame_info info = {.function = usp_frame_infos_text(runtime->infos, name),
                                  .kind = runtime->file->kind->frame_kind,
                                  .traits.execution = USP_EXECUTION_STUB};
    return usp_frame_infos_add(runtime->infos, info);
}

bool usp_runtime_file_is_64_bit(const struct usp_module *module, struct usp_error *error)
{
    const struct usp_arch *arch = module->object->arch;
    return arch->word_size == sizeof(uint64_t) ||
           usp_fail(error, "it is for %s, and only x86-64 and aarch64 are read", arch->name);
}
