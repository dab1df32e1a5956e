/* Walks a stopped thread's stack in both views, and compares each walk with the shadow. */
#pragma once

#include "verify/findings.h"
#include "verify/shadow.h"
#include "walk/snapshot.h"

struct usp_judge *usp_judge_create(struct usp_findings *findings);
void usp_judge_destroy(struct usp_judge *judge);

/*
 * Between where longjmp or a throw starts to switch frames and where it jumps, the stack that it
 * leaves and the one that it arrives in are both true. So a verdict that is not "exact" waits, in
 * an stb_ds array of the thread's, until the thread's next call or return.
 */
struct usp_appeal;

/* Does nothing at an instruction that has been judged before. `live` can read all memory. */
void usp_judge_instruction(struct usp_judge *judge, const struct usp_snapshot *live,
                           const struct usp_context *truth, struct usp_appeal **appeals);
/* Ends the appeals. After a far move, `arrival` is the true stack at `pc`; otherwise it is NULL. */
void usp_judge_appeals(struct usp_judge *judge, struct usp_appeal **appeals,
                       const struct usp_context *arrival, uint64_t pc);

/* For a thread that is taken up midway: its callers, as a walk finds them. */
struct usp_context usp_judge_seed(struct usp_judge *judge, const struct usp_snapshot *live);
