/* Takes the program's messages, joins each sample to its stack, and sorts them. */
#pragma once

#include "engine/ebpf/program.h"

/* A stretch of the stack with no hole in it. */
struct usp_stack_copy {
    uint64_t address;
    uint8_t *bytes; /* stb_ds array */
};

struct usp_received_sample {
    struct usp_stack_copy *copies; /* stb_ds array, from SP on */
    struct usp_bpf_sample sample;
    uint64_t words[];
};

struct usp_inbox {
    const struct usp_bpf_program *program;
    struct ring_buffer *ring;
    size_t taken_size;        /* in this round */
    struct usp_draft *drafts; /* by CPU: the pieces of the sample that it is sending */
    struct usp_posted *waiting;
};

typedef void usp_bpf_sample_reader(void *context, const struct usp_received_sample *received);

/* It must not move from here on. */
bool usp_inbox_init(struct usp_inbox *inbox, const struct usp_bpf_program *program,
                    struct usp_error *error);
/* Also takes one that is zeroed. */
void usp_inbox_deinit(struct usp_inbox *inbox);

/* Takes all that was sent. Returns `horizon_ns`, or an earlier time if the ring kept filling. */
uint64_t usp_inbox_collect(struct usp_inbox *inbox, uint64_t horizon_ns);
/* Reads and drops the samples before `limit_ns`, in time order. */
void usp_inbox_read(struct usp_inbox *inbox, uint64_t limit_ns, usp_bpf_sample_reader *read,
                    void *context);
