/* Compiles a stretch of a file's code into a table in the pool. */
#pragma once

#include "engine/ebpf/pool.h"
#include "walk/module.h"

/* What tables are shared by: the build id, or without one the file itself. */
uint64_t usp_window_file(const struct usp_object *object);

/* Publishes the window that holds `address`, of a module that is open. */
const struct usp_pool_window *usp_window_load(struct usp_pool *pool, struct usp_module *module,
                                              uint64_t address);
