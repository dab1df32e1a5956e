/* Finds a container's id in the path of its cgroup. */
#pragma once

enum {
    USP_CONTAINER_ID_LENGTH = 64
};

/* Returns a pointer to the innermost container's id within `cgroup`, or NULL if there is none. */
const char *usp_container_id_in(const char *cgroup);
