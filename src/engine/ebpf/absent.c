/* Stands in for the eBPF engine in a build that leaves it out. */
#include "engine/engine.h"

static void *create(const struct usp_engine_options *options, struct usp_error *error)
{
    (void)options;
    usp_fail(error, "this build leaves it out; it takes libbpf, clang, bpftool and -Debpf=enabled");
    return NULL;
}

const struct usp_engine usp_ebpf_engine = {
    .name = "ebpf",
    .modes = USP_BIT(USP_SAMPLE_CPU) | USP_BIT(USP_SAMPLE_WALL) | USP_BIT(USP_SAMPLE_OFF_CPU),
    .create = create,
};
