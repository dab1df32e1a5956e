/* Formats what `record --stats` prints. docs/ebpf.md explains each line. */
#pragma once

#include "engine/ebpf/finish.h"

/* From malloc. */
char *usp_bpf_statistics(const struct usp_bpf_program *program,
                         const struct usp_finisher *finisher);
