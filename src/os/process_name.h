/* Finds running processes by name, for `-p NAME`. */
#pragma once

#include <stdint.h>

/* Each is an stb_ds array of process ids. */
struct usp_named_processes {
    int32_t *found;
    int32_t *forbidden; /* this user may not inspect them */
    int32_t *ancestors; /* they started the caller, as its shell and sudo did */
};

/*
 * A process has the name of its main thread, that of its program's file, and that which it was
 * started under. The caller itself and zombies are left out.
 */
struct usp_named_processes usp_processes_named(const char *name);
void usp_named_processes_deinit(struct usp_named_processes *processes);
