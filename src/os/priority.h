/* Keeps a busy machine from delaying a thread whose work cannot wait. */
#pragma once

/*
 * Asks the scheduler to run the calling thread first when it wakes, as far as this user is allowed.
 * Threads and processes that it starts later do not inherit this. A nice value or policy that the
 * user has chosen is kept.
 */
void usp_raise_priority(void);
