#include "engine/perf/anchors.h"

#include "base/alloc.h"
#include "engine/perf/open.h"
#include "os/descriptors.h"

#include <unistd.h>

void usp_perf_anchors_deinit(struct usp_perf_anchors *anchors)
{
    for (size_t i = 0; i < hmlenu(anchors->fds); i++)
        close(anchors->fds[i].value);
    hmfree(anchors->fds);
}

void usp_perf_anchors_add(struct usp_perf_anchors *anchors, int32_t tid)
{
    int fd = tid > 0 && hmgeti(anchors->fds, tid) < 0 ? usp_perf_open(anchors->attr, tid, -1) : -1;
    if (fd >= 0 && usp_may_keep_descriptor(fd))
        hmput(anchors->fds, tid, fd);
    else if (fd >= 0)
        close(fd);
}

void usp_perf_anchors_follow(struct usp_perf_anchors *anchors, struct usp_bytes record)
{
    uint32_t type = usp_perf_header(record).type;
    struct usp_cursor body = usp_perf_body(record);
    struct usp_perf_task_ids kin;
    usp_read_into(&body, sizeof kin, &kin);
    if (type == PERF_RECORD_FORK) {
        usp_perf_anchors_add(anchors, kin.parent_tid);
    } else if (type == PERF_RECORD_EXIT && hmgeti(anchors->fds, kin.tid) >= 0) {
        close(hmget(anchors->fds, kin.tid));
        (void)hmdel(anchors->fds, kin.tid);
    }
}
