/* What /proc says of the files that a running process has open. */
#pragma once

#include "os/proc.h"

struct usp_proc_file {
    unsigned type;  /* the S_IFMT bits; 0 for eventfd and its kin */
    unsigned major; /* of a device */
    unsigned minor;
};

bool usp_proc_file(int32_t tid, uint64_t fd, struct usp_proc_file *file);

enum usp_socket_kind {
    USP_SOCKET_UNKNOWN,
    USP_SOCKET_TCP,
    USP_SOCKET_UNIX_STREAM,
    USP_SOCKET_OF_MESSAGES, /* each of which is sent whole */
};

enum usp_socket_kind usp_proc_socket_kind(int32_t tid, uint64_t fd);

/*
 * Whether a read of this socket or terminal waits for its first byte alone, and with no timeout.
 * It borrows the descriptor, so false also means that this is not allowed.
 */
bool usp_proc_reads_plainly(struct usp_task_id task, uint64_t fd);
