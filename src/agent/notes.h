/* Logs a profile's notes as they come, since an agent's summary may be months away. */
#pragma once

#include "profile/profile.h"

/* A zeroed log is ready. It forgets what it has said every hour, and when that becomes too much. */
struct usp_note_log {
    struct usp_profile *said; /* of which only the strings are used */
    uint64_t stale_at_ns;
};

/* Says those of the chunk's notes, and of its modules' problems, that it has not said lately. */
void usp_note_log_add(struct usp_note_log *log, const struct usp_profile *chunk);
void usp_note_log_deinit(struct usp_note_log *log);
