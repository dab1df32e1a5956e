/* Chooses the engine that samples a target. */
#pragma once

#include "engine/engine.h"
#include "record/target.h"

/*
 * Creates `*engine` or, if that is NULL, the best engine that suits the options and is permitted.
 * Sets `*engine` and returns its state. It says why each engine that it tries fails, and returns
 * NULL if all do.
 */
void *usp_create_best_engine(const struct usp_target *target,
                             const struct usp_engine_options *options,
                             const struct usp_engine **engine);
