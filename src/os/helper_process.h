/* Sets up the small processes that Unspool forks for jobs that it cannot do in its own process. */
#pragma once

/*
 * Call this in the forked child. It blocks every signal and closes all descriptors but `input` and
 * `output`, which become 0 and 1. It also sets the name and command line to `name`, so that a pkill
 * or killall meant for Unspool or for its command does not reach the helper.
 */
void usp_become_helper(const char *name, int input, int output);
