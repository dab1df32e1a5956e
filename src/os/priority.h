/* Keeps a busy machine from holding up a thread whose work cannot wait. */
#pragma once

/*
 * Has the calling thread go first when it wakes, as far as this user may. Threads and processes
 * that it starts later do not inherit that. A priority that the user has chosen stays.
 */
void usp_run_promptly(void);
