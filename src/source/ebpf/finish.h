/* The stack of a sample from the program: as the kernel found it, or by the ordinary walker. */
#pragma once

#include "source/ebpf/inbox.h"
#include "source/ebpf/supply.h"
#include "source/perf_tracker.h"

struct usp_finisher {
    struct usp_perf_tracker *tracker;
    struct usp_supply supply;
    uint64_t outcomes[USP_BPF_OUTCOME_COUNT];

    /* Of the samples that were unwound both ways. */
    uint64_t compared_count;
    uint64_t differing_count;
    struct usp_stack second_opinion;
};

/* Fills the tracker's stack, and says who walked it. */
enum usp_unwinder usp_finish_sample(struct usp_finisher *finisher, const struct usp_letter *letter,
                                    struct usp_thread *thread);
