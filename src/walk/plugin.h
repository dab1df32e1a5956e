/* What a walk asks of a language runtime whose frames no unwind table describes. */
#pragma once

#include "walk/slow_path.h"

struct usp_plugin {
    /* Whether a frame at this instruction is the plug-in's to leave. No table may describe it. */
    bool (*owns)(const struct usp_plugin *plugin, uint64_t address);
    /*
     * Leaves the path's frame, which is the stack's last, and each caller that is also its own.
     * Unless it returns an end, the path is then at the first frame that is not.
     */
    enum usp_end (*walk)(struct usp_plugin *plugin, struct usp_slow_path *path);
    /*
     * The walk has ended short. Returns true if it has added a later frame, and put the path there.
     * May be NULL.
     */
    bool (*resume)(struct usp_plugin *plugin, struct usp_slow_path *path);
};

static inline bool usp_plugin_owns(const struct usp_plugin *plugin, const struct usp_frame *frame)
{
    return plugin && plugin->owns(plugin, usp_frame_instruction(frame));
}
