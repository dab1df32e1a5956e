/* The kernel's perf records (perf_event_open(2)), whether from a file or a ring buffer. */
#pragma once

#include "base/cursor.h"
#include "os/proc.h"

#include <linux/perf_event.h>

/* What decides the layout of an event's records. */
struct usp_perf_event {
    struct perf_event_attr attr;
    char *name;
};

/* What a record lacks is zero or empty; pid and tid are then -1. */
struct usp_perf_sample {
    uint64_t ip;
    int32_t pid;
    int32_t tid;
    uint64_t time_ns;
    uint64_t period;
    struct usp_bytes readings; /* of the counters in the event's group, if they have ids */
    size_t reading_count;
    struct usp_bytes call_chain;
    uint64_t abi; /* enum perf_sample_regs_abi */
    struct usp_bytes registers;
    struct usp_bytes stack; /* only the part that the kernel filled */
};

struct usp_perf_reading {
    uint64_t id;
    uint64_t total;
};

/* How the record of a fork or an exit starts. */
struct usp_perf_kin {
    int32_t pid;
    int32_t parent_pid;
    int32_t tid;
    int32_t parent_tid;
};

/* A record is its header and all that follows. These calls return false if it is malformed. */
bool usp_perf_parse_sample(const struct perf_event_attr *attr, struct usp_bytes record,
                           struct usp_perf_sample *sample);
bool usp_perf_parse_mapping(struct usp_bytes record, struct usp_mapping_event *mapping);

struct usp_perf_reading usp_perf_sample_reading(const struct perf_event_attr *attr,
                                                const struct usp_perf_sample *sample, size_t index);

/* Each returns 0 if the record has none. All events of a file have their id in the same place. */
uint64_t usp_perf_record_id(const struct perf_event_attr *attr, struct usp_bytes record);
uint64_t usp_perf_record_time(const struct perf_event_attr *attr, struct usp_bytes record);

/* A copy, from malloc, without the unfilled part of a sample's stack. */
struct usp_bytes usp_perf_record_copy(const struct perf_event_attr *attr, struct usp_bytes record);

static inline struct perf_event_header usp_perf_header(struct usp_bytes record)
{
    struct perf_event_header header;
    struct usp_cursor cursor = usp_cursor_over(record);
    usp_read_into(&cursor, sizeof header, &header);
    return header;
}

static inline struct usp_cursor usp_perf_body(struct usp_bytes record)
{
    return usp_cursor_at(record, sizeof(struct perf_event_header));
}
