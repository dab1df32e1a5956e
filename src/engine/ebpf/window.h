/* Compiles one window of a file's code into an unwind table in the pool. */
#pragma once

#include "engine/ebpf/pool.h"
#include "walk/module.h"

/* The key under which a file's tables are shared: a hash of its build id, or else of its inode. */
uint64_t usp_window_file(const struct usp_object *object);

/* Compiles and publishes the window that holds `address`. The module must be open. */
const struct usp_pool_window *usp_window_load(struct usp_pool *pool, struct usp_module *module,
                                              uint64_t address);
