/*
 * Fails each of a library's allocations in turn, and checks that it survives.
 *
 * A scenario makes public calls, each inside STARVED, and notes all that they answer. It is run
 * once with enough memory, and those notes are the truth. Then it is run twice for each allocation:
 * once with only that one failing, and once with all failing from there on. A call must give the
 * true answer or USP_ERROR_NO_MEMORY, after which it is repeated with enough memory and must give
 * the true one. At its end the scenario must hold no more memory, mappings or descriptors than at
 * its start.
 *
 * An allocation is a call of malloc and its kin, by any library. So is a call of mmap, open or
 * pread, for which the kernel may lack memory.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Ends the process with a message at the first fault. Returns the number of allocations. */
size_t starve(void (*scenario)(void *context), void *context);

/* Checks that the scenario notes the same with either context. Nothing fails. */
void starve_compare(void (*scenario)(void *context), void *first, void *second);

/*
 * For a call that succeeds only once in a process. It fails the first allocation, then in a new
 * call the second, and so on until the call succeeds. Returns how often it failed.
 */
size_t starve_until_it_succeeds(int (*call)(void));

/* Gives the status of the call, which is noted too. `call` is evaluated again if it must be. */
#define STARVED(call)                                                                              \
    ({                                                                                             \
        int status_;                                                                               \
        do                                                                                         \
            starve_begin_call(#call);                                                              \
        while (!starve_end_call(status_ = (call)));                                                \
        status_;                                                                                   \
    })

/* A callback may note too. What it noted in a call that failed must be the start of the truth. */
void starve_note(const void *bytes, size_t size);
/* `text` may be NULL. */
void starve_note_text(const char *text);
#define STARVE_NOTE(value) starve_note(&(long long){(long long)(value)}, sizeof(long long))

void starve_begin_call(const char *text);
bool starve_end_call(int status);
