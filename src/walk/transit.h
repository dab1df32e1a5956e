/* Moments at which a frame's rule holds, but what it leads to is no caller. */
#pragma once

#include "walk/rule_cache.h"

/*
 * libgcc lands an exception by overwriting its own saved registers and return address with those of
 * the frame that catches, and then switching SP. `address` is where the frame of `row` goes on.
 */
bool usp_is_landing_throw(const struct usp_snapshot *snapshot, const struct usp_row *row,
                          uint64_t address);

/* A thread is born in its parent's code, and runs it until it has looked at clone's result. */
bool usp_is_newborn_thread(struct usp_rule_cache *cache, const struct usp_snapshot *snapshot);
