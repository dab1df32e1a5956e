/*
 * What a perf.data says of its events and its machine: in a file's header and trailer, or in a
 * pipe's first records. See tools/perf/Documentation/perf.data-file-format.txt in Linux.
 */
#pragma once

#include "input/perf_data/counters.h"
#include "input/perf_data/stream.h"
#include "process/file_finder.h"

/* Zeroed but for `files`, a header is ready. Strings are NULL if it does not give them. */
struct usp_perf_header {
    struct usp_file_finder *files; /* is told the build ids */
    struct usp_perf_event **events;
    struct usp_perf_event_by_id *events_by_id;
    char *machine;
    char *host_name;
    char *kernel_release;
    char *command;
    bool has_parts;          /* the samples are in files beside this one */
    uint64_t last_ring;      /* the highest index of a ring buffer, each of which has a part */
    struct usp_error damage; /* the first, or empty */
};

void usp_perf_header_deinit(struct usp_perf_header *header);

bool usp_is_perf_data(struct usp_bytes start);

/* Reads the header, and leaves the input at the records. False if none can be understood. */
bool usp_perf_header_read(struct usp_perf_header *header, struct usp_input *input,
                          struct usp_error *error);
/* Takes in one of perf's own records, which is how a pipe says the same things. */
void usp_perf_header_follow(struct usp_perf_header *header, struct usp_bytes record);

/* The event whose layout a kernel record has, or NULL. */
const struct usp_perf_event *usp_perf_header_event(struct usp_perf_header *header,
                                                   struct usp_bytes record);
