#include "source/proc_files.h"

#include "base/alloc.h"
#include "base/prefix.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>

static char *path_of(int32_t tid, uint64_t fd)
{
    return usp_format("/proc/%d/fd/%" PRIu32, tid, (uint32_t)fd);
}

bool usp_proc_file(int32_t tid, uint64_t fd, struct usp_proc_file *file)
{
    USP_AUTO_FREE char *path = path_of(tid, fd);
    struct statx status;
    /* The file's server, which may be the very thread that is stopped, is not to be asked. */
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &status) != 0)
        return false;
    *file = (struct usp_proc_file){status.stx_mode & S_IFMT, status.stx_rdev_major};
    return true;
}

static enum usp_socket_kind unix_socket_kind(int32_t tid, const char *socket_path)
{
    USP_AUTO_FREE char *path = usp_format("/proc/%d/net/unix", tid);
    struct stat status;
    FILE *table = stat(socket_path, &status) == 0 ? fopen(path, "re") : NULL;
    if (!table)
        return USP_SOCKET_UNKNOWN;
    enum usp_socket_kind kind = USP_SOCKET_UNKNOWN;
    unsigned type;
    uint64_t inode;
    for (char line[256]; !kind && fgets(line, sizeof line, table);)
        if (sscanf(line, "%*s %*s %*s %*s %x %*s %" SCNu64, &type, &inode) == 2 &&
            inode == status.st_ino)
            kind = type == SOCK_STREAM ? USP_SOCKET_UNIX_STREAM : USP_SOCKET_OF_MESSAGES;
    fclose(table);
    return kind;
}

enum usp_socket_kind usp_proc_socket_kind(int32_t tid, uint64_t fd)
{
    USP_AUTO_FREE char *path = path_of(tid, fd);
    char protocol[32] = {0};
    getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
    if (strstr(protocol, "TCP"))
        return USP_SOCKET_TCP;
    if (!strcmp(protocol, "UNIX-STREAM"))
        return USP_SOCKET_UNIX_STREAM;
    if (!strcmp(protocol, "UNIX")) /* which before Linux 5.15 is the name of streams too */
        return unix_socket_kind(tid, path);
    return usp_starts_with(protocol, "UDP") || usp_starts_with(protocol, "RAW") ||
                   !strcmp(protocol, "PACKET")
               ? USP_SOCKET_OF_MESSAGES
               : USP_SOCKET_UNKNOWN;
}
