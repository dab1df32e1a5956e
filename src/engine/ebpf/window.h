/* Compiles one window of a file's code into an unwind table in the pool. */
#pragma once

#include "engine/ebpf/pool.h"
#include "walk/module.h"

/* The key under which equal files share their tables. Other files may have their build id too. */
uint64_t usp_window_file(struct usp_module *module);

/* Compiles and publishes the window that holds `address`. The module must be open. */
const struct usp_pool_window *usp_window_load(struct usp_pool *pool, struct usp_module *module,
                                              uint64_t address);
