/*
 * The functions that a JIT compiler lists in jit-PID.dump, with their lines and the times at which
 * they held their addresses. See tools/perf/Documentation/jitdump-specification.txt in Linux.
 *
 * A dump belongs to one thread at a time. Its times are those of its writer's clock.
 */
#pragma once

#include "symbol/jitdump_query.h"
#include "symbol/symbol.h"

/* Returns the pid in a path such as /tmp/jit-7.dump, or 0 if it is no jitdump's. */
int32_t usp_jitdump_pid_in_path(const char *path);

/* Takes over `fd`, even when memory runs out and it returns NULL. Reads nothing yet. */
struct usp_jitdump *usp_jitdump_create(int fd);
void usp_jitdump_destroy(struct usp_jitdump *dump);
/* Closes its descriptor, and takes over another of the same file; or -1, to keep none for now. */
void usp_jitdump_set_file(struct usp_jitdump *dump, int fd);

/* Reads what has been written since the last call. After a failed allocation, the next goes on. */
void usp_jitdump_update(struct usp_jitdump *dump);

struct usp_jitdump_status {
    const char *problem; /* why some of it is not read, or NULL */
    size_t function_count;
    uint64_t first_time; /* of any function */
    uint64_t last_time;
    bool counts_cycles;   /* its clock is the CPU's own: JITDUMP_FLAGS_ARCH_TIMESTAMP */
    bool ends_mid_record; /* so its writer has more in a buffer */
};

struct usp_jitdump_status usp_jitdump_status(const struct usp_jitdump *dump);

/* If there is one function or one name, sets `function` to a number that is never 0. */
enum usp_jitdump_answer usp_jitdump_find(const struct usp_jitdump *dump,
                                         struct usp_jitdump_query query, uint32_t *function);
/* The strings last as long as the dump. */
struct usp_symbol usp_jitdump_symbol(const struct usp_jitdump *dump, uint32_t function,
                                     uint64_t address);
/* The run-time addresses of the function. */
struct usp_range usp_jitdump_extent(const struct usp_jitdump *dump, uint32_t function);
/* Copies a part of the function's code, as it was when it was listed. */
bool usp_jitdump_read_code(const struct usp_jitdump *dump, uint32_t function, struct usp_range part,
                           void *out);
