/*
 * Runtimes name a container's cgroup in these ways:
 *
 *   ID                     Docker and containerd, with the cgroupfs driver
 *   RUNTIME-ID             CRI-O and Podman, with the cgroupfs driver
 *   RUNTIME-ID.scope       all, with the systemd driver
 *   SLICE:RUNTIME:ID       containerd with the cgroupfs driver, under a kubelet with systemd's
 *
 * RUNTIME-conmon-ID holds the monitor of CRI-O or Podman, which runs outside the container.
 */
#include "profile/container.h"

#include <stdbool.h>
#include <string.h>

static bool ends_with(const char *start, const char *end, const char *suffix)
{
    size_t length = strlen(suffix);
    return (size_t)(end - start) >= length && !memcmp(end - length, suffix, length);
}

static const char *id_in_name(const char *start, const char *end)
{
    if (ends_with(start, end, ".scope"))
        end -= strlen(".scope");
    if (end - start < USP_CONTAINER_ID_LENGTH)
        return NULL;
    const char *id = end - USP_CONTAINER_ID_LENGTH;
    bool stands_apart = id == start || id[-1] == '-' || id[-1] == ':';
    bool is_hex = strspn(id, "0123456789abcdef") == USP_CONTAINER_ID_LENGTH;
    return stands_apart && is_hex && !ends_with(start, id, "-conmon-") ? id : NULL;
}

const char *usp_container_id_in(const char *cgroup)
{
    const char *innermost = NULL;
    for (const char *name = cgroup; *name; name += strspn(name, "/")) {
        const char *end = name + strcspn(name, "/");
        const char *id = id_in_name(name, end);
        if (id)
            innermost = id;
        name = end;
    }
    return innermost;
}
