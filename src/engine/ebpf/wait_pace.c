#include "engine/ebpf/wait_pace.h"

#include "base/clock.h"

enum {
    WINDOW_STACKS = 128,
    LONGEST_STEP = 8,
};

static void set_period(struct usp_wait_pace *pace, double period_ns, uint64_t time_ns)
{
    pace->period_ns =
        USP_MIN(USP_MAX((uint64_t)period_ns, pace->least_period_ns), USP_BPF_LONG_WAIT_NS);
    usp_bpf_program_set_wait_period(pace->program, (uint32_t)pace->period_ns);
    memset(pace->counts, 0, pace->program->cpu_count * sizeof *pace->counts);
    pace->window_start_ns = time_ns;
}

void usp_wait_pace_init(struct usp_wait_pace *pace, struct usp_bpf_program *program,
                        size_t frequency)
{
    *pace = (struct usp_wait_pace){.program = program,
                                   .least_period_ns = USP_NS_PER_S / frequency,
                                   .counts = usp_zalloc(program->cpu_count, sizeof *pace->counts)};
    set_period(pace, 0, usp_now_ns());
}

void usp_wait_pace_deinit(struct usp_wait_pace *pace)
{
    free(pace->counts);
}

/* Scales the period by how far the busiest CPU is over or under its allowance. */
static void end_window(struct usp_wait_pace *pace, uint32_t count, uint64_t time_ns)
{
    double allowed = USP_WAIT_STACKS_A_PERIOD * (double)(time_ns - pace->window_start_ns + 1) /
                     (double)pace->least_period_ns;
    double factor = USP_MIN(count / allowed, LONGEST_STEP);
    /* Samples that were taken by the old period are still on their way, and must not count. */
    set_period(pace, (double)pace->period_ns * factor, usp_now_ns());
}

void usp_wait_pace_count(struct usp_wait_pace *pace, const struct usp_bpf_header *sample)
{
    if (sample->time_ns > pace->window_start_ns && ++pace->counts[sample->cpu] == WINDOW_STACKS)
        end_window(pace, WINDOW_STACKS, sample->time_ns);
}

void usp_wait_pace_update(struct usp_wait_pace *pace, uint64_t time_ns)
{
    if (time_ns < pace->window_start_ns + WINDOW_STACKS * pace->least_period_ns)
        return;
    uint32_t most = 0;
    for (size_t cpu = 0; cpu < pace->program->cpu_count; cpu++)
        most = USP_MAX(most, pace->counts[cpu]);
    end_window(pace, most, time_ns);
}
