/* Sorts perf.data's records, which come one CPU at a time, into time order in bounded memory. */
#pragma once

#include "input/perf_data/decoder.h"

struct usp_queued_record {
    uint64_t time_ns;
    const struct usp_perf_event *event;
    const uint8_t *data;
    uint32_t size;
    bool owned;
};

/* To initialise it, set `decoder` and zero the rest. */
struct usp_perf_queue {
    struct usp_perf_decoder *decoder;
    struct usp_queued_record *records;
    size_t owned_bytes;
    uint64_t latest_ns;
    uint64_t latest_of_last_round_ns;
    uint64_t malformed_count;
};

/* A `transient` record is copied. Returns the record's time. */
uint64_t usp_perf_queue_add(struct usp_perf_queue *queue, const struct usp_perf_event *event,
                            struct usp_bytes record, bool transient);
/*
 * Call this at FINISHED_ROUND. perf has then read every CPU once more, so no record can still come
 * that is older than the previous round.
 */
void usp_perf_queue_end_round(struct usp_perf_queue *queue);
/* Decodes all the remaining records, and frees the queue. */
void usp_perf_queue_finish(struct usp_perf_queue *queue);
