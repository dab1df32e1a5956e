/* libdw's unwinder over perf samples of an x86-64 process: the benchmark's peer. */
#pragma once

#include "../tests/tools/child_sampler.h"

enum libdw_form {
    LIBDW_THREAD_CALLBACKS, /* dwfl_getthread_frames, as perf uses it */
    LIBDW_STACKTRACE,       /* libdwfl_stacktrace, from elfutils 0.194 on */
    LIBDW_FORM_COUNT
};

enum {
    LIBDW_MOST_FRAMES = 16384
};

/* Whether the libdw that is loaded has it. */
bool libdw_has_form(enum libdw_form form);

struct libdw_unwinder *libdw_unwinder_create(enum libdw_form form,
                                             const struct child_sampler *sampler);
void libdw_unwinder_destroy(struct libdw_unwinder *unwinder);

/* Returns the number of frames. The addresses last until the next call. */
size_t libdw_unwind(struct libdw_unwinder *unwinder, const struct usp_perf_state *state,
                    const uint64_t **addresses);
const char *libdw_version(void);
