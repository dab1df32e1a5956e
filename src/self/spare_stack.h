/* Room for work that is too deep for the stack that a signal handler may be on. */
#pragma once

#include "base/common.h"

/* Calls `function` on another stack. False if there is no memory for one. */
bool usp_call_on_spare_stack(void (*function)(void *), void *argument);
/* Makes sure that one is ready for the next such call. False if there is no memory for it. */
bool usp_keep_spare_stack(void);
