/* The BPF program and its maps. Only descriptors hold them, so they go when this process does. */
#pragma once

#include "base/error.h"
#include "engine/ebpf/messages.h"
#include "engine/ebpf/pool.h"
#include "engine/engine.h"

enum {
    /* Below this rate, few short processes are ever sampled, and most news of them can wait. */
    USP_LEAST_EAGER_RATE = 200
};

struct usp_bpf_program {
    struct usp_sampler *skeleton;
    int fd;
    int ring_fd;
    size_t ring_size;
    struct usp_pool pool;
    volatile struct usp_bpf_outbox *outboxes; /* by CPU */
    uint64_t *members; /* see kernel/members.h; NULL if every task is sampled that the event sees */
    size_t cpu_count;
    size_t maps_size; /* of them all */
};

/* Whether the kernel and the privileges are such. If not, says what is missing. */
bool usp_bpf_may_work(struct usp_error *error);
/* `rate` is how many samples a second one CPU may give. */
bool usp_bpf_program_load(struct usp_bpf_program *program, const struct usp_engine_options *options,
                          const struct usp_arch *arch, size_t rate, struct usp_error *error);
/* Also takes one that is zeroed, or has failed to load. */
void usp_bpf_program_unload(struct usp_bpf_program *program);

/* A cgroup that is made again has another id. */
void usp_bpf_program_set_cgroup(struct usp_bpf_program *program, uint64_t id);
/* Has a program with members sample this process, and all that it starts from now on. */
void usp_bpf_program_admit(struct usp_bpf_program *program, int32_t pid);

/* The sums over all CPUs. */
struct usp_bpf_counters usp_bpf_program_totals(const struct usp_bpf_program *program);
/* An instant, nearly now, such that all samples before it have been sent. */
uint64_t usp_bpf_program_horizon(const struct usp_bpf_program *program);

/* For a program that samples waits. Returns false unless the thread is in one. */
bool usp_bpf_program_find_sleeper(const struct usp_bpf_program *program, int32_t tid,
                                  struct usp_bpf_sleeper *sleeper);

/* The kernel's function that holds `address`, from malloc, or NULL. For any thread. */
char *usp_bpf_program_name(const struct usp_bpf_program *program, uint64_t address);
