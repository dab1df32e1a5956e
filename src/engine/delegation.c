#include "engine/delegation.h"

struct usp_delegation *usp_delegation_create(const struct usp_engine_options *options,
                                             struct usp_collector *collector, const char *event)
{
    struct usp_delegation *delegation = USP_NEW(struct usp_delegation);
    *delegation = (struct usp_delegation){
        .collector = collector, .event = event, .engine = usp_engine_named("ptrace")};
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

void usp_delegation_review(struct usp_delegation *delegation, struct usp_process *process)
{
    usp_runtimes_update(&process->runtimes, &process->space);
    if (process->is_delegated == usp_runtimes_need_captures(&process->runtimes))
        return;
    process->is_delegated = !process->is_delegated;
    arrput(delegation->changes,
           ((struct usp_delegation_change){process->pid, process->is_delegated}));
    if (!delegation->has_started)
        delegation->engine->start(delegation->state);
    delegation->has_started = true;
}

void usp_delegation_stop(struct usp_delegation *delegation)
{
    delegation->engine->stop(delegation->state);
}

void usp_delegation_destroy(struct usp_delegation *delegation)
{
    delegation->engine->destroy(delegation->state);
    arrfree(delegation->changes);
    free(delegation);
}
