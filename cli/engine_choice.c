#include "engine_choice.h"

static const char *const mode_names[] = {
    [USP_SAMPLE_CPU] = "cpu", [USP_SAMPLE_WALL] = "wall", [USP_SAMPLE_OFF_CPU] = "off-cpu"};

int parse_engine(const struct verb *verb, const char *name, const struct usp_engine **engine)
{
    *engine = usp_engine_named(name);
    if (*engine || !strcmp(name, "auto"))
        return STATUS_SUCCESS;
    return fail_usage(verb, "there is no engine '%s' here: use auto, ebpf, perf or ptrace", name);
}

int parse_mode(const struct verb *verb, const char *name, enum usp_sampling_mode *mode)
{
    for (*mode = 0; *mode < USP_COUNT(mode_names); ++*mode)
        if (!strcmp(name, mode_names[*mode]))
            return STATUS_SUCCESS;
    return fail_usage(verb, "there is no mode '%s' here: use cpu, wall or off-cpu", name);
}

static bool suits(const struct usp_engine *engine, const struct usp_engine_options *options)
{
    return (engine->modes & USP_BIT(options->mode)) && (options->pid || !engine->needs_pid);
}

int choose_engine(const struct verb *verb, const struct usp_engine_options *options,
                  bool runs_script, struct sampling *sampling)
{
    const struct usp_engine *wanted = sampling->engine;
    const char *wide_target = options->cgroup ? "--cgroup" : "-a";
    if (wanted && !(wanted->modes & USP_BIT(options->mode)))
        return fail_usage(verb, "the %s engine has no mode %s: use --engine auto", wanted->name,
                          mode_names[options->mode]);
    if (wanted && !suits(wanted, options))
        return fail_usage(verb, "the %s engine records a command or -p PID, not %s", wanted->name,
                          wide_target);
    bool is_second_choice = false;
    for (const struct usp_engine *const *engine = runs_script ? usp_script_engines : usp_engines;
         *engine; engine++) {
        if ((wanted && wanted != *engine) || !suits(*engine, options))
            continue;
        struct usp_error error;
        *sampling = (struct sampling){*engine, (*engine)->create(options, &error)};
        if (sampling->state && is_second_choice)
            say("using the %s engine instead", (*engine)->name);
        if (sampling->state)
            return STATUS_SUCCESS;
        say("no %s engine: %s", (*engine)->name, error.message);
        is_second_choice = true;
    }
    if (is_second_choice)
        return STATUS_FAILURE;
    return fail_usage(verb, "mode %s is for a command or -p PID, not %s", mode_names[options->mode],
                      wide_target);
}
