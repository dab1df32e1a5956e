/* Tells a container from the name of its cgroup. */
#pragma once

enum {
    USP_CONTAINER_ID_LENGTH = 64
};

/* Where the id of the innermost container starts in a cgroup's path, or NULL if there is none. */
const char *usp_container_id_in(const char *cgroup);
