#include "engine_choice.h"

#include "cli.h"

static const char *const mode_names[] = {[USP_SAMPLE_CPU] = "cpu", [USP_SAMPLE_WALL] = "wall"};

int parse_engine(const char *name, const struct usp_engine **engine)
{
    *engine = usp_engine_named(name);
    if (*engine || !strcmp(name, "auto"))
        return STATUS_SUCCESS;
    return fail_usage(&verb_record, "there is no engine '%s' here: use auto, perf or ptrace", name);
}

int parse_mode(const char *name, enum usp_sampling_mode *mode)
{
    for (*mode = 0; *mode < USP_COUNT(mode_names); ++*mode)
        if (!strcmp(name, mode_names[*mode]))
            return STATUS_SUCCESS;
    return fail_usage(&verb_record, "there is no mode '%s' here: use cpu or wall", name);
}

int choose_engine(const struct usp_engine_options *options, struct sampling *sampling)
{
    const struct usp_engine *wanted = sampling->engine;
    if (wanted && !(wanted->modes & USP_BIT(options->mode)))
        return fail_usage(&verb_record, "the %s engine has no mode %s: use --engine auto",
                          wanted->name, mode_names[options->mode]);
    bool is_second_choice = false;
    for (const struct usp_engine *const *engine = usp_engines; *engine; engine++) {
        if ((wanted && wanted != *engine) || !((*engine)->modes & USP_BIT(options->mode)))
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
    return STATUS_FAILURE;
}
