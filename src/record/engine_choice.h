/* Chooses the engine that samples a target. */
#pragma once

#include "engine/engine.h"
#include "record/target.h"

/*
 * Creates the engine `*engine` or, if that is NULL, the best engine that suits the options and is
 * permitted. Sets `*engine` and returns the engine's state. Logs why each engine that was tried
 * failed, and returns NULL if all failed.
 */
void *usp_create_best_engine(const struct usp_target *target,
                             const struct usp_engine_options *options,
                             const struct usp_engine **engine);
