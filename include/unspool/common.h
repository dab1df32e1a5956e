/*
 * What holds for every call of libunspool and of libunspool-names.
 *
 * Errors. A call that can fail returns an `enum usp_status`, or a number that is negative if it is
 * one. It writes to its out-parameters only on success, unless it says otherwise. A NULL pointer,
 * where the call does not allow one, is USP_ERROR_ARGUMENT.
 *
 * Memory. A call that allocates may return USP_ERROR_NO_MEMORY. It has then changed nothing that
 * you can see, and the same call gives the right result once there is memory. No `_destroy`
 * allocates.
 *
 * The host. A library never ends the process, handles no signal and leaves no thread running. A
 * file that shrinks raises no SIGBUS. Each library keeps at most 32 descriptors, or a 32nd of
 * RLIMIT_NOFILE if that is fewer, and each is close-on-exec.
 *
 * Ownership. What you pass is read during the call and not kept, except for handles. Each
 * `_destroy` accepts NULL.
 *
 * Threads. Each handle says how threads may share it. A call without a handle is thread-safe. No
 * call is async-signal-safe but those of self.h, and a handle that other threads were using at a
 * fork is of no use to the child.
 *
 * Compatibility. Names, numbers and the places of fields never change. Later versions add calls,
 * add values to enums (so expect ones that you do not know), and add fields at the end of structs
 * that start with `struct_size`. Zero such a struct and set that field to its sizeof, whether you
 * fill it or the library does. A field that an older library lacks reads as zero in a result, and
 * gives USP_ERROR_TOO_NEW if you set it in an argument.
 */
#ifndef UNSPOOL_COMMON_H
#define UNSPOOL_COMMON_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define USP_PUBLIC extern "C" __attribute__((visibility("default")))
#else
#define USP_PUBLIC __attribute__((visibility("default")))
#endif

enum usp_status {
    USP_OK = 0,
    USP_ERROR_ARGUMENT = -1,    /* the call's contract was broken */
    USP_ERROR_TOO_NEW = -2,     /* a field or flag is set that this version does not know */
    USP_ERROR_UNSUPPORTED = -3, /* the machine is not supported, or has no such ABI */
    USP_ERROR_NOT_IN_MASK = -4, /* the register is not among those that were sampled */
    USP_ERROR_UNUSABLE = -5,    /* the file is missing, unreadable, or of no supported kind */
    USP_ERROR_BUILD_ID = -6,    /* the file is not the one that was expected */
    USP_ERROR_NOT_FOUND = -7,   /* nothing is known of the address */
    USP_ERROR_DAMAGED = -8,     /* unwind information cannot be read */
    USP_ERROR_NO_MEMORY = -9    /* memory ran out */
};

/* A static phrase for any status, known or not. */
USP_PUBLIC const char *usp_status_text(int status);

/* How a frame was found. For a row, how its caller will be. */
enum usp_method {
    USP_METHOD_REGISTERS = 1,    /* it is the innermost frame */
    USP_METHOD_CFI = 2,          /* .eh_frame or .debug_frame */
    USP_METHOD_SFRAME = 3,       /* .sframe */
    USP_METHOD_EXIDX = 4,        /* .ARM.exidx */
    USP_METHOD_PCLNTAB = 5,      /* Go's function table */
    USP_METHOD_SIGNAL_FRAME = 6, /* the context that a signal saved */
    USP_METHOD_STACK_SWITCH = 7, /* a runtime's record of a move between stacks */
    /* No record vouches for these. A walk accepts them only where a call precedes the address. */
    USP_METHOD_CODE_ANALYSIS = 8,
    USP_METHOD_FRAME_POINTER = 9,
    USP_METHOD_STACK_SEARCH = 10,
    /* A record again. */
    USP_METHOD_COMPACT_UNWIND = 11 /* Mach-O's __unwind_info */
};

/* A static name such as "cfi", or "unknown". */
USP_PUBLIC const char *usp_method_name(int method);

#endif
