/*
 * When a thread's events were all inherited from another, the kernel swaps the two sets at a switch
 * between them, in place of stopping one and starting the other. A short-lived child so takes its
 * parent's half-run period to the grave, and the parent may never be sampled. One event that is not
 * inherited, an anchor, makes the sets differ.
 */
#pragma once

#include "os/perf_record.h"

/* Zeroed but for `attr`, a set is ready. */
struct usp_perf_anchors {
    const struct perf_event_attr *attr;
    struct {
        int32_t key;
        int value;
    } * fds;
};

void usp_perf_anchors_deinit(struct usp_perf_anchors *anchors);
/* A thread that refuses one is only sampled less well. */
void usp_perf_anchors_add(struct usp_perf_anchors *anchors, int32_t tid);
/* Anchors the parent in a record of a fork, and lets go of the thread in one of an exit. */
void usp_perf_anchors_follow(struct usp_perf_anchors *anchors, struct usp_bytes record);
