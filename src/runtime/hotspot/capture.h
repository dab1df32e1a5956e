/*
 * A JVM's frames are all on the stack, so its capture holds only the counts of freshness.h, as they
 * were at the sample. They take the place of one frame. This is also compiled for BPF.
 */
#pragma once

#include "runtime/capturer.h"

/* The frame's fingerprint is the count of code sweeps, and its position that of unloaded classes.
 */
USP_INLINE bool usp_hotspot_capture(struct usp_capturer *capturer)
{
    const struct usp_hotspot_config *config = &capturer->config.hotspot;
    uint32_t sweeps;
    uint32_t classes = 0;
    bool is_read = usp_capturer_fetch(capturer, config->code_counter, sizeof sweeps, &sweeps) &&
                   (!config->class_counter ||
                    usp_capturer_fetch(capturer, config->class_counter, sizeof classes, &classes));
    return is_read && usp_capturer_add(capturer, 0, 0, sweeps, classes) &&
           usp_capturer_finish(capturer);
}
