/* Receives the BPF program's messages, joins each sample to its stack, and sorts them by time. */
#pragma once

#include "engine/ebpf/program.h"

/* A contiguous part of the stack, or of code. */
struct usp_stack_copy {
    uint64_t address;
    uint8_t *bytes; /* stb_ds array */
};

struct usp_received_sample {
    struct usp_stack_copy *copies; /* stb_ds array, from SP on */
    struct usp_stack_copy code;    /* see sampled_code.h; may be empty */
    struct usp_bpf_sample sample;
    uint64_t words[];
};

struct usp_inbox {
    const struct usp_bpf_program *program;
    struct ring_buffer *ring;
    size_t taken_size;                   /* in the current call of usp_inbox_collect */
    struct usp_partial_sample *partials; /* by CPU: the stack pieces of the sample under way */
    struct usp_pending_sample *waiting;
};

typedef void usp_bpf_sample_reader(void *context, const struct usp_received_sample *received);

/* The inbox must not move after this call. */
bool usp_inbox_init(struct usp_inbox *inbox, const struct usp_bpf_program *program,
                    struct usp_error *error);
/* Also accepts a zeroed inbox. */
void usp_inbox_deinit(struct usp_inbox *inbox);

/* Receives all that was sent. Returns `horizon_ns`, or an earlier time if the ring kept filling. */
uint64_t usp_inbox_collect(struct usp_inbox *inbox, uint64_t horizon_ns);
/* Passes the samples before `limit_ns` to `read` in time order, and frees them. */
void usp_inbox_read(struct usp_inbox *inbox, uint64_t limit_ns, usp_bpf_sample_reader *read,
                    void *context);
