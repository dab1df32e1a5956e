/* Finishes a transfer, such as a write, that a stop has cut short, by calls for the remainder. */
#pragma once

#include "os/tracer/stopped_call.h"

struct usp_transfer {
    struct usp_call_request call; /* as the program made it */
    enum usp_call_kind kind;
    bool may_time_out;         /* so a short count need not come from a stop */
    bool is_stream;            /* sendmmsg on a stream, whose last message may be half sent */
    bool is_finishing_message; /* the latest call sends the rest of such a message */
    uint64_t done;             /* bytes, messages or events: the result so far */
    uint64_t asked;            /* the count that the latest call asked for */
};

/* Whether a call with this number and result may be a transfer that was cut short. */
bool usp_may_be_transfer(const struct usp_arch *arch, int64_t number, int64_t result);
/*
 * Returns false if the call is complete, or is of a kind that returns whatever is available, such
 * as a read from a pipe. Continuing such a call might block the thread for ever.
 */
bool usp_transfer_init(struct usp_transfer *transfer, const struct usp_stopped_thread *thread,
                       struct usp_call_request call);
/* Prepares the next call, or returns false if nothing is left. It may write below the red zone. */
bool usp_transfer_next(struct usp_transfer *transfer, const struct usp_stopped_thread *thread,
                       struct usp_call_request *call);
/* Accounts for `count`, the positive result of the call from usp_transfer_next. */
void usp_transfer_advance(struct usp_transfer *transfer, const struct usp_stopped_thread *thread,
                          uint64_t count);
