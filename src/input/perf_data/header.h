/*
 * Reads what a perf.data says about its events and its machine. A file has this in its header and
 * trailer, and a pipe in its first records. See tools/perf/Documentation/perf.data-file-format.txt
 * in Linux.
 */
#pragma once

#include "input/input.h"
#include "input/perf_data/counters.h"
#include "process/file_finder.h"
#include "process/jit_dumps.h"

/* To initialise it, set `files` and zero the rest. Strings that the file lacks are NULL. */
struct usp_perf_header {
    struct usp_file_finder *files; /* receives the build ids */
    struct usp_perf_event **events;
    struct usp_perf_event_by_id *events_by_id;
    char *machine;
    char *host_name;
    char *kernel_release;
    char *command;
    struct usp_jit_clock clock;
    bool is_amd;
    bool has_parts;          /* the samples are in files beside this one */
    uint64_t last_ring;      /* the highest ring buffer index; each ring has a part */
    struct usp_error damage; /* the first damage found, or empty */
};

void usp_perf_header_deinit(struct usp_perf_header *header);

bool usp_is_perf_data(struct usp_bytes start);

/* Reads the header, and leaves the input at the records. Returns false if none can be decoded. */
bool usp_perf_header_read(struct usp_perf_header *header, struct usp_input *input,
                          struct usp_error *error);
/* Handles one of the perf tool's own records, in which a pipe carries the header's contents. */
void usp_perf_header_follow(struct usp_perf_header *header, struct usp_bytes record);

/* Returns the event that decides the layout of a kernel record, or NULL. */
const struct usp_perf_event *usp_perf_header_event(struct usp_perf_header *header,
                                                   struct usp_bytes record);
