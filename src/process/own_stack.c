#include "process/own_stack.h"

#include "base/maps.h"
#include "process/thread_pointer.h"
#include "walk/fiber_start.h"

#include <string.h>

enum {
    LARGEST_GUARD = 64 << 10
};

static struct usp_range usual_stack_below(uint64_t top)
{
    return (struct usp_range){top - USP_MIN(top, USP_USUAL_THREAD_STACK), top};
}

/* The first stack grows, and Linux keeps the room below it free. */
static void note_first_stack(const char *path, struct usp_range addresses,
                             struct usp_own_stack *own)
{
    if (strcmp(path, "[stack]") != 0)
        return;
    own->addresses = usual_stack_below(addresses.end);
    own->addresses.start = USP_MIN(own->addresses.start, addresses.start);
}

struct search {
    struct usp_own_stack *own;
    uint64_t guard_end;
};

/* A stack without a guard below it may share its mapping with the stacks of fibers. */
static void visit_line(void *context, const struct usp_maps_line *line)
{
    struct search *search = context;
    struct usp_own_stack *own = search->own;
    if (!own->thread_pointer)
        note_first_stack(line->path, line->addresses, own);
    else if (usp_range_holds(line->addresses, own->thread_pointer))
        own->addresses.start = line->addresses.start == search->guard_end
                                   ? USP_MAX(own->addresses.start, line->addresses.start)
                                   : own->addresses.end;
    search->guard_end = line->readable ? 0 : line->addresses.end;
}

bool usp_own_stack_seek(struct usp_own_stack *own, struct usp_task_id task,
                        const struct usp_snapshot *snapshot)
{
    if (own->was_sought)
        return false;
    if (task.tid != task.pid) {
        own->thread_pointer = snapshot->registers.thread_pointer ?: own->thread_pointer;
        if (!own->thread_pointer)
            own->thread_pointer =
                usp_find_thread_pointer(task.tid, snapshot->arch, snapshot->space);
        own->was_sought = !own->thread_pointer;
        struct usp_range usual = usual_stack_below(own->thread_pointer);
        if (!usp_range_holds(usual, snapshot->registers.value[snapshot->arch->sp]))
            return false;
        own->addresses = usual; /* which stands if the process has ended */
    }
    own->was_sought = true;
    usp_maps_read_all(task.pid, &task.tid, visit_line, &(struct search){own, 0});
    return own->addresses.start < own->addresses.end;
}

/*
 * glibc and musl reserve a thread's stack, and then make all but a guard at its bottom writable.
 * Either mapping may be reported as one with its neighbour.
 */
void usp_stack_mappings_note(struct usp_stack_mappings *mappings,
                             const struct usp_mapping_event *event, struct usp_own_stack *first)
{
    struct usp_range reserved = mappings->latest;
    struct usp_range opened = mappings->latest = event->addresses;
    note_first_stack(event->identity.path, opened, first);
    if (usp_path_is_anonymous(event->identity.path) && opened.start > reserved.start &&
        opened.start < reserved.end && opened.end + LARGEST_GUARD >= reserved.end)
        mappings->spare = (struct usp_range){opened.start, USP_MIN(opened.end, reserved.end)};
}
