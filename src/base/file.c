#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

int usp_open_regular(const char *path, struct usp_error *error)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        usp_fail(error, "%s: %s", path,
                 S_ISDIR(status.st_mode) ? "is a directory" : "not a regular file");
        return -1;
    }
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        usp_fail(error, "%s: %s", path, strerror(errno));
    return fd;
}
