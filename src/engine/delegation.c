#include "engine/delegation.h"

struct usp_delegation *usp_delegation_create(const struct usp_engine_options *options,
                                             struct usp_collector *collector, const char *event,
                                             bool omits_kernel)
{
    struct usp_delegation *delegation = USP_NEW(struct usp_delegation);
    *delegation = (struct usp_delegation){.collector = collector,
                                          .event = event,
                                          .omits_kernel = omits_kernel,
                                          .engine = usp_engine_named("ptrace")};
    pthread_mutex_init(&delegation->lock, NULL);
    struct usp_engine_options own = *options;
    own.delegation = delegation;
    struct usp_error error;
    delegation->state = delegation->engine->create(&own, &error);
    if (delegation->state)
        return delegation;
    free(delegation);
    return NULL;
}

static void start_if_needed(struct usp_delegation *delegation)
{
    if (!delegation->may_start || delegation->has_started || !delegation->changes)
        return;
    delegation->has_started = true;
    delegation->engine->start(delegation->state);
}

bool usp_delegation_review(void *context, struct usp_process *process)
{
    struct usp_delegation *delegation = context;
    usp_runtimes_update(&process->runtimes, &process->space);
    for (size_t i = arrlenu(delegation->refused); i-- > 0;) {
        if (delegation->refused[i] == process->pid) {
            process->refuses_tracing = true;
            arrdelswap(delegation->refused, i);
        }
    }
    if (process->is_delegated !=
        (!process->refuses_tracing && usp_runtimes_need_captures(&process->runtimes))) {
        process->is_delegated = !process->is_delegated;
        arrput(delegation->changes,
               ((struct usp_delegation_change){process->pid, process->is_delegated}));
        start_if_needed(delegation);
    }
    return process->is_delegated;
}

void usp_delegation_start(struct usp_delegation *delegation)
{
    delegation->may_start = true;
    start_if_needed(delegation);
}

void usp_delegation_stop(struct usp_delegation *delegation)
{
    delegation->engine->stop(delegation->state);
}

void usp_delegation_destroy(struct usp_delegation *delegation)
{
    delegation->engine->destroy(delegation->state);
    arrfree(delegation->changes);
    arrfree(delegation->refused);
    free(delegation);
}
