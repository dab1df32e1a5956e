/* Splits perf.data into records, unpacks compressed ones, and resynchronises after damage. */
#pragma once

#include "input/input.h"

/* The records that perf adds to the kernel's: tools/lib/perf/include/perf/event.h in Linux. */
enum {
    USP_PERF_FIRST_TOOL_RECORD = 64,
    USP_PERF_RECORD_ATTR = 64,
    USP_PERF_RECORD_TRACING_DATA = 66,
    USP_PERF_RECORD_BUILD_ID = 67,
    USP_PERF_RECORD_FINISHED_ROUND = 68,
    USP_PERF_RECORD_ID_INDEX = 69,
    USP_PERF_RECORD_AUXTRACE = 71,
    USP_PERF_RECORD_EVENT_UPDATE = 78,
    USP_PERF_RECORD_TIME_CONV = 79,
    USP_PERF_RECORD_FEATURE = 80,
    USP_PERF_RECORD_COMPRESSED = 81,
    USP_PERF_RECORD_COMPRESSED2 = 83,
    USP_PERF_RECORD_TYPE_LIMIT = 128,
};

/* To initialise it, set `input` and zero the rest. */
struct usp_perf_stream {
    struct usp_input input;
    uint64_t pending;        /* bytes of the last record that are still to be skipped */
    bool transient;          /* the last record is valid only until the next call */
    struct usp_error damage; /* the first damage found, or empty */

    struct ZSTD_DCtx_s *decompressor;
    struct usp_bytes compressed; /* what is left of the current compressed record */
    bool more_to_unpack;
    uint64_t packed_size; /* of the compressed records so far */
    uint64_t unpacked_cost;
    bool unpacking_failed;
    uint8_t *plain;
    size_t plain_next;
    size_t plain_end;
};

/* Also closes the input. */
void usp_perf_stream_deinit(struct usp_perf_stream *stream);
/* Returns false at the end. */
bool usp_perf_stream_next(struct usp_perf_stream *stream, struct usp_bytes *record);
