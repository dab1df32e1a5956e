/* A breakpoint at the function where stepping starts, in one process. Zeroed, it is not set. */
#pragma once

#include "walk/space.h"

struct usp_start_point {
    uint64_t address; /* 0 until the function is mapped */
    size_t original_size;
    bool is_armed;
    uint8_t original[4];
    const struct usp_module **searched; /* stb_ds array of those that lack the function */
};

void usp_start_point_deinit(struct usp_start_point *point);

/* Sets it, if one of the modules has a function of that name. The thread must be stopped. */
void usp_start_point_arm(struct usp_start_point *point, const char *name, int32_t tid,
                         const struct usp_space *space);
/* If the thread has trapped there: removes it, and sets the thread back to the function's entry. */
bool usp_start_point_take(struct usp_start_point *point, const struct usp_arch *arch, int32_t tid,
                          struct usp_registers *registers);
