/*
 * A JVM's frames are all on the stack, so its capture holds only the counts of freshness.h, as they
 * were at the sample. They take the place of one frame. This is also compiled for BPF.
 */
#pragma once

#include "runtime/capturer.h"

USP_INLINE bool usp_hotspot_fetch_count(struct usp_capturer *capturer, uint64_t address,
                                        uint32_t *count)
{
    *count = 0;
    return !address || usp_capturer_fetch(capturer, address, sizeof *count, count);
}

/*
 * The frame's fingerprint is the count of code sweeps, its position that of unloaded classes, and
 * its code the mark of redefinitions.
 */
USP_INLINE bool usp_hotspot_capture(struct usp_capturer *capturer)
{
    const struct usp_hotspot_config *config = &capturer->config.hotspot;
    uint32_t sweeps;
    uint32_t classes;
    uint32_t mark;
    return usp_hotspot_fetch_count(capturer, config->code_counter, &sweeps) &&
           usp_hotspot_fetch_count(capturer, config->class_counter, &classes) &&
           usp_hotspot_fetch_count(capturer, config->redefinition_mark, &mark) &&
           usp_capturer_add(capturer, mark, 0, sweeps, classes) && usp_capturer_finish(capturer);
}
