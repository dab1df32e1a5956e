/* The walker's plug-in, which follows calls between a goroutine's stack and the thread's. */
#pragma once

#include "runtime/go/capture.h"
#include "runtime/go/layout.h"
#include "runtime/remote_capturer.h"
#include "runtime/runtime.h"

struct usp_go_walk {
    struct usp_plugin plugin;
    const struct usp_runtime *runtime;
    struct usp_remote_capturer *reader; /* its config is the process's */
    size_t first;

    /* Each switch takes its place to go on from here, and leaves that of the next. */
    struct usp_go_thread thread;
    bool has_sought_thread;
    bool has_read_process;
};

struct usp_plugin *usp_go_begin_walk(struct usp_go_walk *walk, const struct usp_runtime *runtime,
                                     struct usp_remote_capturer *reader, size_t first);
