/*
 * The jitdump files that describe one process's generated code: its own, and those of its ancestors
 * as they were at each fork. The thread that samples and the thread that names share them.
 */
#pragma once

#include "os/proc.h"
#include "symbol/jitdump.h"

/* How the times of samples relate to those of a dump. If it is zeroed, they do not. */
struct usp_jit_clock {
    bool is_monotonic;
    /* From PERF_RECORD_TIME_CONV, for a dump that counts cycles; or all 0. */
    uint64_t shift;
    uint64_t multiplier;
    uint64_t zero_ns;
};

struct usp_jit_dump_options {
    const char *sysroot; /* or NULL */
    bool is_live;
    bool same_machine;
    struct usp_jit_clock clock;
};

/* A list never changes, and is counted by reference. NULL is the empty one. */
struct usp_jit_dumps *usp_jit_dumps_retain(struct usp_jit_dumps *dumps);
void usp_jit_dumps_release(struct usp_jit_dumps *dumps);

/* If the mapping is of a jitdump that the list lacks, opens that and replaces the list. */
void usp_jit_dumps_note_mapping(struct usp_jit_dumps **dumps,
                                const struct usp_mapping_event *mapping,
                                const struct usp_jit_dump_options *options);
/* Returns the child's list. `time_ns` is 0 if it is unknown. */
struct usp_jit_dumps *usp_jit_dumps_fork(const struct usp_jit_dumps *dumps, int32_t child_pid,
                                         uint64_t time_ns);

/* A function, which lasts as long as the list that it was found in. */
struct usp_jit_match {
    struct usp_jit_file *file;
    uint32_t function; /* 0 if there is none */
    uint8_t answer;    /* enum usp_jitdump_answer */
    bool may_change;   /* a running process may yet write the answer */
};

/* The code at `address` ran at some time from the span's start to its end, both included. */
struct usp_jit_match usp_jit_dumps_find(const struct usp_jit_dumps *dumps, uint64_t address,
                                        struct usp_range span);
struct usp_symbol usp_jit_match_symbol(struct usp_jit_match match, uint64_t address);

/* Reads what had been written by then. A search does so itself, for the end of its span. */
void usp_jit_dumps_update(const struct usp_jit_dumps *dumps, uint64_t time_ns);
/* Why a search has found no name, if the user can do something about it. From malloc, or NULL. */
char *usp_jit_dumps_problem(const struct usp_jit_dumps *dumps, struct usp_jit_match match);

/* The listed code at one time, for a snapshot of a process whose memory cannot be read. */
struct usp_jit_code_reader {
    const struct usp_jit_dumps *dumps;
    uint64_t time_ns;
};

/* For `read_code` in walk/snapshot.h. */
size_t usp_jit_read_code(void *reader, uint64_t address, size_t size, void *out);
