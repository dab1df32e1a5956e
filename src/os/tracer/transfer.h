/* A transfer that a stop has cut short, and the calls that do the rest of it. */
#pragma once

#include "os/tracer/stopped_call.h"

struct usp_transfer {
    struct usp_call_request call; /* as the program made it */
    enum usp_call_kind kind;
    bool may_time_out;         /* so a short count need not come from a stop */
    bool is_stream;            /* for sendmmsg, whose last message may then be half sent */
    bool is_finishing_message; /* with the last call for the rest */
    uint64_t done;             /* bytes, messages or events: the result so far */
    uint64_t asked;            /* of the last call for the rest */
};

/* Whether a call with this number and result may be such a transfer. */
bool usp_may_be_transfer(const struct usp_arch *arch, int64_t number, int64_t result);
/*
 * Returns false if the call is whole, or is one that returns what there is, as a read from a pipe
 * does. To go on with that might block the thread for ever.
 */
bool usp_transfer_init(struct usp_transfer *transfer, const struct usp_stopped_thread *thread,
                       struct usp_call_request call);
/* Gives the next call, or false if nothing is left. It may write below the thread's red zone. */
bool usp_transfer_next(struct usp_transfer *transfer, const struct usp_stopped_thread *thread,
                       struct usp_call_request *call);
/* Takes in the positive result of that call. */
void usp_transfer_advance(struct usp_transfer *transfer, const struct usp_stopped_thread *thread,
                          uint64_t count);
