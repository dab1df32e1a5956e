/* Small processes that Unspool forks for jobs that it cannot do in its own. */
#pragma once

/*
 * Call it in the forked child. It blocks every signal, and keeps only `input` and `output`, as the
 * descriptors 0 and 1. It also takes `name` as its name and command line, so that a pkill or
 * killall that is meant for Unspool or for its command does not reach it.
 */
void usp_become_helper(const char *name, int input, int output);
