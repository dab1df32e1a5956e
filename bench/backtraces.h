/* What bench/in_process.py generates. */
#pragma once

enum {
    STAGES = 2048
};

/* Calls the stage that `path[left - 1]` names, or at_top when none is left. */
typedef long stage(const unsigned short *path, int left);

extern stage *const plain_stages[STAGES];
extern stage *const framed_stages[STAGES];

void at_top(void);
