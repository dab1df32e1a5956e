#include "agent/notes.h"

#include "base/clock.h"
#include "os/log.h"

enum {
    MOST_REMEMBERED = 4096,
    MEMORY_S = 3600,
};

static void say_if_new(struct usp_note_log *log, const char *note)
{
    size_t count = arrlenu(log->said->strings);
    if (usp_profile_string(log->said, note) == count)
        usp_say("note: %s", note);
}

void usp_note_log_add(struct usp_note_log *log, const struct usp_profile *chunk)
{
    if (usp_now_ns() >= log->stale_at_ns || arrlenu(log->said->strings) > MOST_REMEMBERED) {
        usp_profile_destroy(log->said);
        *log = (struct usp_note_log){usp_profile_create(false),
                                     usp_now_ns() + MEMORY_S * USP_NS_PER_S};
    }
    USP_EACH (note, chunk->notes)
        say_if_new(log, chunk->strings[*note]);
    USP_EACH (module, chunk->modules)
        say_if_new(log, chunk->strings[module->problem]);
}

void usp_note_log_deinit(struct usp_note_log *log)
{
    usp_profile_destroy(log->said);
}
