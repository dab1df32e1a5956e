#include "base/file.h"

#include "base/alloc.h"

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

char *usp_path_under(const char *folder, const char *path)
{
    if (!folder || !*folder)
        return usp_strdup(path);
    bool has_slash = *path == '/' || folder[strlen(folder) - 1] == '/';
    return usp_format("%s%s%s", folder, has_slash ? "" : "/", path);
}
