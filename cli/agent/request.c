#include "request.h"

#include "base/clock.h"
#include "source/proc.h"

enum {
    USUAL_FREQUENCY = 19,
    USUAL_INTERVAL_S = 10,
    USUAL_MOST_SIZE = 256 << 20,
    SHORTEST_INTERVAL_NS = 100000000,
    LONGEST_INTERVAL_S = 3600,
};

enum credential {
    HEADERS,
    TOKEN,
    AUTHORITY,
    CREDENTIAL_COUNT
};

enum {
    TO_OTLP = FIRST_OWN_OPTION,
    TO_PYROSCOPE,
    TO_FOLDER,
    INTERVAL,
    SERVICE,
    LABEL,
    OTLP_THREADS,
    /* Each of these starts a run of options, one for each credential. */
    FOR_ONLY_SERVER,
    FOR_OTLP = FOR_ONLY_SERVER + CREDENTIAL_COUNT,
    FOR_PYROSCOPE = FOR_OTLP + CREDENTIAL_COUNT,
    SPOOL = FOR_PYROSCOPE + CREDENTIAL_COUNT,
    MOST_SIZE,
    OPTIONS_END,
};

/* Returns 0, or an exit status after saying why. Other options only have their value kept. */
static int take_option(int option, struct agent_request *request, const char **values)
{
    if (option >= TO_OTLP && option < OPTIONS_END)
        values[option] = option == OTLP_THREADS ? "" : optarg;
    if (option == INTERVAL && !(parse_seconds(optarg, &request->interval_ns) &&
                                request->interval_ns >= SHORTEST_INTERVAL_NS &&
                                request->interval_ns <= LONGEST_INTERVAL_S * USP_NS_PER_S))
        return fail_usage(&verb_agent, "--interval takes seconds, from 0.1 to %d, not '%s'",
                          LONGEST_INTERVAL_S, optarg);
    if (option == MOST_SIZE && !parse_size(optarg, &request->most_size))
        return fail_usage(&verb_agent, "--max-size takes a size such as 512K, 64M or 2G, not '%s'",
                          optarg);
    if (option != LABEL)
        return take_sampling_option(option, &request->sampling);
    const char *equals = strchr(optarg, '=');
    if (!equals || equals == optarg)
        return fail_usage(&verb_agent, "--label takes KEY=VALUE, not '%s'", optarg);
    struct usp_tag tag = {usp_format("%.*s", (int)(equals - optarg), optarg),
                          usp_strdup(equals + 1)};
    arrins(request->identity.tags, 0, tag);
    return STATUS_SUCCESS;
}

static const char *unless_empty(const char *text)
{
    return text && *text ? text : NULL;
}

/* From malloc; NULL for a cgroup or the machine, which have many. */
static char *service_of(const struct agent_request *request, const char *given)
{
    const struct sampling_request *sampling = &request->sampling;
    const char *name = unless_empty(given) ?: nonempty_variable("OTEL_SERVICE_NAME");
    USP_EACH (tag, request->identity.tags)
        if (!name && !strcmp(tag->key, "service.name"))
            name = unless_empty(tag->value);
    char comm[USP_COMM_SIZE] = "";
    if (sampling->options.pid)
        usp_proc_comm((struct usp_task_id){sampling->options.pid, sampling->options.pid}, comm);
    name = name ?: unless_empty(sampling->argv ? basename(*sampling->argv) : comm);
    return name ? usp_strdup(name) : NULL;
}

/* From malloc, or NULL. The first variable is systemd's. */
static char *usual_spools(void)
{
    const char *own = nonempty_variable("STATE_DIRECTORY");
    const char *state = nonempty_variable("XDG_STATE_HOME");
    const char *home = nonempty_variable("HOME");
    return own     ? usp_strdup(own)
           : state ? usp_format("%s/unspool", state)
           : home  ? usp_format("%s/.local/state/unspool", home)
                   : NULL;
}

/* No server may get what was meant for the other. Returns 0, or an exit status after saying why. */
static int check_credentials(const char *const *values, const char *const *urls)
{
    static const char *const names[] = {
        [HEADERS] = "headers-file", [TOKEN] = "token-file", [AUTHORITY] = "ca-file"};
    static const char *const servers[] = {[OTLP] = "otlp", [PYROSCOPE] = "pyroscope"};
    for (enum credential kind = 0; kind < CREDENTIAL_COUNT; kind++) {
        const char *name = names[kind];
        if (values[FOR_ONLY_SERVER + kind] && urls[OTLP] && urls[PYROSCOPE])
            return fail_usage(&verb_agent,
                              "--%s does not say which of the two servers it is for: give "
                              "--otlp-%s, --pyroscope-%s, or both",
                              name, name, name);
        for (enum protocol protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
            const char *server = servers[protocol];
            if (!values[(protocol == OTLP ? FOR_OTLP : FOR_PYROSCOPE) + kind])
                continue;
            if (!urls[protocol])
                return fail_usage(&verb_agent, "--%s-%s needs --%s URL", server, name, server);
            if (values[FOR_ONLY_SERVER + kind])
                return fail_usage(&verb_agent, "give --%s or --%s-%s, not both", name, server,
                                  name);
        }
    }
    return STATUS_SUCCESS;
}

static struct credentials credentials_for(enum protocol protocol, const char *const *values)
{
    const char *const *own = values + (protocol == OTLP ? FOR_OTLP : FOR_PYROSCOPE);
    const char *const *only = values + FOR_ONLY_SERVER;
    return (struct credentials){own[HEADERS] ?: only[HEADERS], own[TOKEN] ?: only[TOKEN],
                                own[AUTHORITY] ?: only[AUTHORITY]};
}

static int take_destinations(struct agent_request *request, const char *const *values)
{
    const char *urls[PROTOCOL_COUNT] = {
        [OTLP] = values[TO_OTLP], [PYROSCOPE] = values[TO_PYROSCOPE]};
    request->folder = values[TO_FOLDER];
    /* The environment does not send anywhere what the options have given a place. */
    USP_AUTO_FREE char *implied =
        urls[OTLP] || urls[PYROSCOPE] || request->folder ? NULL : otlp_url_of_environment();
    urls[OTLP] = urls[OTLP] ?: implied;
    if (check_credentials(values, urls))
        return STATUS_FAILURE;
    if (values[OTLP_THREADS] && !urls[OTLP])
        return fail_usage(&verb_agent, "--otlp-threads needs --otlp URL");
    if (!urls[OTLP] && !urls[PYROSCOPE])
        return request->folder
                   ? STATUS_SUCCESS
                   : fail_usage(&verb_agent, "agent needs --otlp URL, --pyroscope URL, --dir DIR "
                                             "or OTEL_EXPORTER_OTLP_ENDPOINT");
    request->spools = values[SPOOL] ? usp_strdup(values[SPOOL]) : usual_spools();
    if (!unless_empty(request->spools))
        return fail_usage(&verb_agent, "--spool must name a folder for the profiles that wait");
    struct usp_error error;
    for (enum protocol protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
        if (urls[protocol] &&
            !endpoint_init(&request->endpoints[protocol], protocol, urls[protocol], implied,
                           credentials_for(protocol, values), &error))
            return fail("%s", error.message);
    request->endpoints[OTLP].gets_threads = values[OTLP_THREADS];
    return STATUS_SUCCESS;
}

int parse_agent_request(int argc, char **argv, struct agent_request *request)
{
    static const struct option options[] = {
        {"otlp", required_argument, NULL, TO_OTLP},
        {"pyroscope", required_argument, NULL, TO_PYROSCOPE},
        {"dir", required_argument, NULL, TO_FOLDER},
        {"interval", required_argument, NULL, INTERVAL},
        {"service", required_argument, NULL, SERVICE},
        {"label", required_argument, NULL, LABEL},
        {"otlp-threads", no_argument, NULL, OTLP_THREADS},
        {"headers-file", required_argument, NULL, FOR_ONLY_SERVER + HEADERS},
        {"token-file", required_argument, NULL, FOR_ONLY_SERVER + TOKEN},
        {"ca-file", required_argument, NULL, FOR_ONLY_SERVER + AUTHORITY},
        {"otlp-headers-file", required_argument, NULL, FOR_OTLP + HEADERS},
        {"otlp-token-file", required_argument, NULL, FOR_OTLP + TOKEN},
        {"otlp-ca-file", required_argument, NULL, FOR_OTLP + AUTHORITY},
        {"pyroscope-headers-file", required_argument, NULL, FOR_PYROSCOPE + HEADERS},
        {"pyroscope-token-file", required_argument, NULL, FOR_PYROSCOPE + TOKEN},
        {"pyroscope-ca-file", required_argument, NULL, FOR_PYROSCOPE + AUTHORITY},
        {"spool", required_argument, NULL, SPOOL},
        {"max-size", required_argument, NULL, MOST_SIZE},
        SAMPLING_OPTIONS,
        {0},
    };
    *request = (struct agent_request){.interval_ns = USUAL_INTERVAL_S * USP_NS_PER_S,
                                      .most_size = USUAL_MOST_SIZE};
    sampling_request_init(&request->sampling, &verb_agent);
    request->sampling.options.frequency = USUAL_FREQUENCY;
    request->sampling.options.wants_time = true;
    const char *values[OPTIONS_END] = {0};
    for (int option;
         (option = next_option(&verb_agent, argc, argv, SAMPLING_LETTERS, options)) != -1;)
        if (take_option(option, request, values))
            return STATUS_FAILURE;
    if (take_target(argc, argv, &request->sampling))
        return STATUS_FAILURE;
    struct usp_error error;
    if (!parse_pairs("OTEL_RESOURCE_ATTRIBUTES", &request->identity.tags, &error))
        return fail("%s", error.message);
    request->identity.service = service_of(request, values[SERVICE]);
    return take_destinations(request, values);
}

void agent_request_deinit(struct agent_request *request)
{
    sampling_request_deinit(&request->sampling);
    free(request->identity.service);
    free_pairs(request->identity.tags);
    for (enum protocol protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
        endpoint_deinit(&request->endpoints[protocol]);
    free(request->spools);
}
