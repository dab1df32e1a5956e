/*
 * Keeps the kernel from swapping a parent's events with its child's. If all of a thread's events
 * were inherited from another thread, the kernel swaps the two sets at a context switch between
 * them, instead of stopping one and starting the other. A short-lived child can then exit with its
 * parent's half-elapsed period, and the parent may never be sampled.
 *
 * An anchor is an event that is not inherited. It makes the two sets differ, which stops the swap.
 */
#pragma once

#include "os/perf_record.h"

/* To initialise it, set `attr` and zero the rest. */
struct usp_perf_anchors {
    const struct perf_event_attr *attr;
    struct {
        int32_t key;
        int value;
    } * fds;
};

void usp_perf_anchors_deinit(struct usp_perf_anchors *anchors);
/* Ignores failure, since a thread without an anchor is only sampled less well. */
void usp_perf_anchors_add(struct usp_perf_anchors *anchors, int32_t tid);
/* On a fork record, anchors the parent. On an exit record, closes the thread's anchor. */
void usp_perf_anchors_follow(struct usp_perf_anchors *anchors, struct usp_bytes record);
