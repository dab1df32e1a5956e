#include "engine/ebpf/statistics.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const outcome_names[USP_BPF_OUTCOME_COUNT] = {
    [USP_BPF_FINISHED] = "finished",
    [USP_BPF_NO_USER_STACK] = "no-user-stack",
    [USP_BPF_NO_MAPPINGS] = "handed-over:no-mappings",
    [USP_BPF_NO_FILE] = "handed-over:no-file",
    [USP_BPF_NO_TABLE] = "handed-over:no-table",
    [USP_BPF_NO_MARK] = "handed-over:code-unread",
    [USP_BPF_SLOW_RULE] = "handed-over:slow-rule",
    [USP_BPF_UNREADABLE] = "handed-over:unreadable",
    [USP_BPF_TOO_DEEP] = "handed-over:too-deep",
    [USP_BPF_32_BIT] = "handed-over:32-bit",
};

static void print_count(FILE *out, const char *name, uint64_t count)
{
    fprintf(out, "%-24s %12" PRIu64 "\n", name, count);
}

char *usp_bpf_statistics(const struct usp_bpf_program *program, const struct usp_finisher *finisher)
{
    char *text;
    size_t size;
    FILE *out = usp_allocated(open_memstream(&text, &size));
    for (size_t outcome = 0; outcome < USP_BPF_OUTCOME_COUNT; outcome++)
        print_count(out, outcome_names[outcome], finisher->outcomes[outcome]);
    struct usp_bpf_counters totals = usp_bpf_program_totals(program);
    const struct usp_pool *pool = &program->pool;
    print_count(out, "finished-frames", totals.finished_frames);
    print_count(out, "finished-ns", totals.finished_ns);
    print_count(out, "program-ns", totals.program_ns);
    print_count(out, "tables-loaded", finisher->supply.table_count);
    print_count(out, "pool-bytes-loaded", pool->added_bytes);
    print_count(out, "pool-bytes-evicted",
                pool->added_bytes - USP_MIN(pool->added_bytes, pool->size));
    print_count(out, "map-bytes", program->maps_size);
    fclose(out);
    return usp_allocated(text);
}
