#include "profile/waits.h"

#include "base/patterns.h"
#include "profile/placeholders.h"

static const char *const kind_names[USP_WAIT_KIND_COUNT] = {
    [USP_WAIT_OTHER] = "other", [USP_WAIT_LOCK] = "lock",
    [USP_WAIT_DISK] = "disk",   [USP_WAIT_NETWORK] = "network",
    [USP_WAIT_PIPE] = "pipe",   [USP_WAIT_SLEEP] = "sleep",
    [USP_WAIT_CHILD] = "child", [USP_WAIT_PAGE_FAULT] = "page-fault",
    [USP_WAIT_CPU] = "cpu",
};

/* The library calls in which a thread waits until there is something to do. */
static const char waits_for_work[] =
    "*pthread_cond_*wait* *cnd_*wait* *sem_*wait* *pthread_*join* *accept* *sigwait* *sigtimedwait "
    "*sigsuspend *pause *Condvar*wait* *Receiver*recv* *JoinHandle*join* java.lang.Object.wait* "
    "java.lang.Thread.join *ConditionObject.await* *Queue.take *Queue.poll *.awaitWork "
    "Condition.wait Thread.join *Queue.get *Queue#pop Thread#join runtime.chanrecv* "
    "runtime.selectgo";

/* These wait for a lock or a result, whatever they are built on. */
static const char holds_up[] =
    "*take_gil *[Mm]utex*[Ll]ock* *ObjectMonitor::[Ee]nter* *ObjectSynchronizer::enter* "
    "*Lock.lock* *Lock.acquire* *Mutex#synchronize *Semaphore.acquire* *Latch.await *Barrier.* "
    "*Future*.get *Future.join Future.result std::*future*";

/* Of the library's calls between the application and the kernel, the outermost decides. */
enum evidence {
    NO_EVIDENCE,
    WAITS_FOR_WORK,
    HOLDS_UP,
    STARTS_RUNTIME_THREAD, /* the frames outside it only make the thread */
};

/* What is known of a location, or of the stack that ends at a node. */
struct place {
    bool is_known;
    uint8_t author;       /* enum usp_author, of `line` */
    uint8_t evidence;     /* enum evidence, of the calls inside `line` */
    uint8_t all_evidence; /* of all its calls */
    struct usp_line line;
    usp_id node;
    uint32_t depth;
};

/* The waits of one kind at one line. */
struct group {
    struct usp_line line;
    uint32_t kind;
    uint32_t thread_count;
    uint64_t weight;
    uint64_t weight_of_threads; /* all that its threads did, here or elsewhere */
    uint64_t ended_by_members;
};

struct member {
    uint32_t group;
    int32_t tid;
};

/* What the patterns say of a function. Matching them is slow, and a function has many lines. */
struct verdict {
    usp_id name;
    usp_id file;
    usp_id module;
    uint32_t kind;
    uint32_t execution; /* the last field of its identity */
    uint8_t author;
    uint8_t evidence;
};

struct analysis {
    struct usp_profile *profile;
    struct place *locations;
    struct place *nodes;
    usp_id *path;
    struct verdict *verdicts;
    struct usp_intern_set verdict_set;
    struct group *groups;
    struct usp_intern_set group_set;
    struct {
        struct member key;
        bool value;
    } * members;
    struct {
        int32_t key;
        uint64_t value;
    } * thread_weights;
    struct {
        int32_t key; /* a pid */
        uint32_t value;
    } * thread_counts;
};

const char *usp_wait_kind_name(enum usp_wait_kind kind)
{
    return kind_names[kind];
}

enum usp_wait_kind usp_wait_kind_of(const struct usp_profile *profile,
                                    const struct usp_trace *trace)
{
    const char *name = usp_label_value(profile, trace->labels, USP_LABEL_WAIT);
    for (enum usp_wait_kind kind = USP_WAIT_OTHER; name && kind < USP_WAIT_KIND_COUNT; kind++)
        if (!strcmp(name, kind_names[kind]))
            return kind;
    bool waits = name || !strcmp(profile->value_types[trace->type].event, USP_EVENT_OFF_CPU);
    return waits ? USP_WAIT_OTHER : USP_WAIT_NONE;
}

/* Extends a stack by a callee. The innermost function that is closest to the application wins. */
static struct place with_callee(struct place caller, struct place callee)
{
    uint8_t all_evidence = caller.all_evidence ?: callee.all_evidence;
    if (!caller.is_known || callee.author >= caller.author ||
        callee.all_evidence == STARTS_RUNTIME_THREAD)
        caller = callee;
    else
        caller.evidence = caller.evidence ?: callee.all_evidence;
    caller.all_evidence = all_evidence;
    return caller;
}

static const struct verdict *verdict_on(struct analysis *analysis,
                                        const struct usp_location *location,
                                        const struct usp_line *line)
{
    struct usp_profile *profile = analysis->profile;
    struct verdict key = {line->function ?: usp_name_by_address(profile, location), line->file,
                          location->module, location->kind,
                          .execution = location->traits.execution};
    size_t count = arrlenu(analysis->verdicts);
    uint32_t index = USP_INTERN(&analysis->verdict_set, analysis->verdicts, key,
                                USP_END_OF(struct verdict, execution));
    struct verdict *verdict = &analysis->verdicts[index];
    if (index < count)
        return verdict;
    const char *name = profile->strings[key.name];
    verdict->author = usp_author_of(profile, location, line);
    if (verdict->author != USP_AUTHOR_KERNEL)
        verdict->evidence = usp_matches_any("runtime.mstart*", name) ? STARTS_RUNTIME_THREAD
                            : usp_matches_any(holds_up, name)        ? HOLDS_UP
                            : usp_matches_any(waits_for_work, name)  ? WAITS_FOR_WORK
                                                                     : NO_EVIDENCE;
    return verdict;
}

static struct place place_of_location(struct analysis *analysis, usp_id id)
{
    struct usp_profile *profile = analysis->profile;
    const struct usp_location *location = &profile->locations[id];
    struct place *place = &analysis->locations[id];
    for (uint32_t i = place->is_known ? 0 : USP_MAX(location->line_count, 1); i-- > 0;) {
        struct place call = {.is_known = true, .depth = i};
        if (location->line_count)
            call.line = profile->lines[location->first_line + i];
        const struct verdict *verdict = verdict_on(analysis, location, &call.line);
        call.line.function = verdict->name;
        call.author = verdict->author;
        call.all_evidence = verdict->evidence;
        *place = with_callee(*place, call);
    }
    return *place;
}

static const struct place *place_of_stack(struct analysis *analysis, usp_id stack)
{
    const struct usp_profile *profile = analysis->profile;
    for (usp_id id = stack; id && !analysis->nodes[id].is_known; id = profile->nodes[id].caller)
        arrput(analysis->path, id);
    while (arrlenu(analysis->path)) {
        usp_id id = arrpop(analysis->path);
        const struct usp_node *node = &profile->nodes[id];
        struct place callee = place_of_location(analysis, profile->frames[node->frame].location);
        callee.node = id;
        analysis->nodes[id] = with_callee(analysis->nodes[node->caller], callee);
    }
    return &analysis->nodes[stack];
}

/* Whether a wait is idle must not depend on which other samples are shown. */
static uint64_t whole_weight(const struct usp_trace *trace)
{
    return usp_add_weights(trace->weight, trace->filtered_weight);
}

static void count_thread(struct analysis *analysis, const struct usp_trace *trace)
{
    uint64_t so_far = hmget(analysis->thread_weights, trace->tid);
    hmput(analysis->thread_weights, trace->tid, usp_add_weights(so_far, whole_weight(trace)));
    if (so_far)
        return;
    uint32_t count = hmget(analysis->thread_counts, trace->pid);
    hmput(analysis->thread_counts, trace->pid, count + 1);
}

static uint32_t group_of(struct analysis *analysis, const struct usp_wait_site *site)
{
    struct group group = {site->line, site->kind, 0, 0, 0, 0};
    return USP_INTERN(&analysis->group_set, analysis->groups, group,
                      USP_END_OF(struct group, kind));
}

static void join_group(struct analysis *analysis, const struct usp_trace *trace, uint32_t index)
{
    struct group *group = &analysis->groups[index];
    struct member member = {index, trace->tid};
    group->weight = usp_add_weights(group->weight, whole_weight(trace));
    if (hmget(analysis->members, member))
        return;
    hmput(analysis->members, member, true);
    group->thread_count++;
    group->weight_of_threads =
        usp_add_weights(group->weight_of_threads, hmget(analysis->thread_weights, trace->tid));
}

/* docs/waits.md gives these rules. When in doubt a wait is not idle, so that it stays in view. */
static bool is_idle(struct analysis *analysis, const struct usp_trace *trace,
                    const struct group *group)
{
    const struct place *place = &analysis->nodes[trace->stack];
    const char *end = analysis->profile->strings[trace->end];
    if (group->kind == USP_WAIT_CPU || group->kind == USP_WAIT_DISK ||
        group->kind == USP_WAIT_PAGE_FAULT)
        return false;
    bool has_company = hmget(analysis->thread_counts, trace->pid) > 1;
    bool waits_for_others = group->kind == USP_WAIT_CHILD && hmlenu(analysis->thread_counts) > 1;
    if (place->author <= USP_AUTHOR_RUNTIME)
        return place->author == USP_AUTHOR_KERNEL ||
               ((has_company || waits_for_others) && !strcmp(end, "root"));
    /* Threads that wake one another share something scarce, or meet at a barrier. */
    if (place->evidence == HOLDS_UP || group->ended_by_members > group->weight / 2)
        return false;
    double share = (double)group->weight / (double)USP_MAX(group->weight_of_threads, 1);
    if (place->evidence == WAITS_FOR_WORK)
        return group->thread_count > 1 ? share >= 0.5 : has_company && share >= 0.95;
    return group->thread_count > 2 && share >= 0.98 && has_company &&
           (group->kind == USP_WAIT_PIPE || group->kind == USP_WAIT_OTHER);
}

static void mark_idle(struct analysis *analysis, struct usp_wait_site *sites)
{
    const struct usp_profile *profile = analysis->profile;
    size_t count = arrlenu(profile->traces);
    USP_AUTO_FREE uint32_t *groups = usp_zalloc(count + 1, sizeof *groups);
    for (size_t i = 0; i < count; i++) {
        if (sites[i].kind && whole_weight(&profile->traces[i])) {
            groups[i] = group_of(analysis, &sites[i]);
            join_group(analysis, &profile->traces[i], groups[i]);
        }
    }
    for (size_t i = 0; i < count; i++) {
        const struct usp_trace *trace = &profile->traces[i];
        const struct usp_trace *waker = usp_trace_waker(profile, trace);
        if (sites[i].kind && whole_weight(trace) && waker &&
            hmget(analysis->members, ((struct member){groups[i], waker->tid}))) {
            struct group *group = &analysis->groups[groups[i]];
            group->ended_by_members = usp_add_weights(group->ended_by_members, whole_weight(trace));
        }
    }
    for (size_t i = 0; i < count; i++)
        if (sites[i].kind && whole_weight(&profile->traces[i]))
            sites[i].is_idle = is_idle(analysis, &profile->traces[i], &analysis->groups[groups[i]]);
}

struct usp_wait_site *usp_wait_sites(struct usp_profile *profile)
{
    size_t count = arrlenu(profile->traces);
    struct usp_wait_site *sites = usp_zalloc(count + 1, sizeof *sites);
    USP_AUTO_FREE struct place *locations =
        usp_zalloc(arrlenu(profile->locations) + 1, sizeof *locations);
    USP_AUTO_FREE struct place *nodes = usp_zalloc(arrlenu(profile->nodes), sizeof *nodes);
    struct analysis analysis = {.profile = profile, .locations = locations, .nodes = nodes};
    for (size_t i = 0; i < count; i++) {
        const struct usp_trace *trace = &profile->traces[i];
        const struct place *place = place_of_stack(&analysis, trace->stack);
        sites[i] = (struct usp_wait_site){usp_wait_kind_of(profile, trace),
                                          false,
                                          place->line,
                                          place->node,
                                          place->depth,
                                          place->author};
        if (whole_weight(trace))
            count_thread(&analysis, trace);
    }
    mark_idle(&analysis, sites);
    arrfree(analysis.path);
    arrfree(analysis.verdicts);
    usp_intern_deinit(&analysis.verdict_set);
    arrfree(analysis.groups);
    usp_intern_deinit(&analysis.group_set);
    hmfree(analysis.members);
    hmfree(analysis.thread_weights);
    hmfree(analysis.thread_counts);
    return sites;
}
