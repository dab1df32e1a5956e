/*
 * Samples a child's first thread with perf events, and follows its mappings, through the public API
 * alone. Whatever fails ends the process with status 2.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <unspool/unspool.h>

struct child_sampler {
    pid_t pid;
    int gate;
    int machine; /* the kernel's */
    int fd;
    uint64_t mask;
    struct perf_event_mmap_page *ring;
    struct usp_cache *cache;
    struct usp_address_space *space;
    struct child_mapping *mappings; /* all so far, in order */
    size_t mapping_count;
    uint64_t record[65536 / sizeof(uint64_t)];
};

struct child_mapping {
    uint64_t start;
    uint64_t size;
    uint64_t offset;
    char *path;
    void *image; /* of the vDSO; else NULL */
};

/* The child waits for the first call of child_sampler_sample. */
struct child_sampler *child_sampler_create(char **command);
/* Kills the child. */
void child_sampler_destroy(struct child_sampler *sampler);

/* The bits that the kernel accepts in a mask. */
uint64_t child_sampler_possible_mask(const struct child_sampler *sampler);
/* From now on, takes a sample every millisecond with these registers and this much stack. */
void child_sampler_sample(struct child_sampler *sampler, uint64_t mask, uint32_t stack_size);
/* Returns false once the child has ended. What `state` points to lasts until the next call. */
bool child_sampler_next(struct child_sampler *sampler, struct usp_perf_state *state);

void child_mapping_add(const struct child_mapping *mapping, struct usp_cache *cache,
                       struct usp_address_space *space);
/* Passes on a result of the API, unless it is an error. */
int must_succeed(int status, const char *what);
