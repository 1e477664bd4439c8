#include "cli/planning.h"

#include "base/cpu_budget.h"
#include "net/credentials.h"

static bool read_objective(cleave_objective *objective, const Options *options, Error *error) {
    static const char *const NAMES[] = {"latency", "throughput", "energy"};
    size_t index;
    bool ok = option_choice(&index, options, FLAG_OBJECTIVE, NAMES, COUNT_OF(NAMES), error);
    *objective = (cleave_objective)index;
    return ok;
}

bool read_edge_options(cleave_edge_options *edge, const Options *options, Error *error) {
    double deadline = 0, drop_after = 0, interval = 0, memory = 0, budget = 0, watts[2] = {};
    const char *power = option_text(options, FLAG_POWER);
    if (power && text_numbers(watts, 2, power) != 2)
        return USAGE(error, "--power is the idle and the busy watts, like 2.7,6.4, not '%s'",
                     power);
    long priority = 0;
    bool ok = option_number(&priority, options, FLAG_PRIORITY, MAX_PRIORITY, error) &&
              option_amount(&drop_after, options, FLAG_DROP_AFTER, UNIT_SECONDS, error) &&
              option_amount(&deadline, options, FLAG_DEADLINE, UNIT_SECONDS, error) &&
              option_amount(&interval, options, FLAG_INTERVAL, UNIT_SECONDS, error) &&
              option_amount(&memory, options, FLAG_MEMORY, UNIT_BYTES, error) &&
              option_amount(&budget, options, FLAG_DATA_BUDGET, UNIT_BYTES, error);
    *edge =
        (cleave_edge_options){.cuts = options->flags[FLAG_CUT].items,
                              .cut_count = options->flags[FLAG_CUT].count,
                              .deadline_ms = 1e3 * deadline,
                              .device_memory = (size_t)fmin(ceil(memory), (double)(SIZE_MAX / 2)),
                              .data_budget = (size_t)fmin(ceil(budget), (double)(SIZE_MAX / 2)),
                              .keep_input_local = option_text(options, FLAG_KEEP_INPUT_LOCAL),
                              .calibration = option_text(options, FLAG_CALIBRATION),
                              .profile = option_text(options, FLAG_PROFILE),
                              .edge_profile = option_text(options, FLAG_EDGE_PROFILE),
                              .radio = option_text(options, FLAG_RADIO),
                              .idle_watts = watts[0],
                              .busy_watts = watts[1],
                              .interval_ms = 1e3 * interval,
                              .priority = (double)priority,
                              .drop_after_ms = 1e3 * drop_after};
    return ok && read_objective(&edge->objective, options, error);
}

static bool connect_session(cleave_session *session, const Options *options, const char *cut,
                            size_t requests, Error *error) {
    cleave_edge_options edge;
    Words urls = options->flags[FLAG_EDGE];
    if (!read_edge_options(&edge, options, error))
        return false;
    if (cut)
        edge.cuts = &cut, edge.cut_count = 1;
    else if (edge.device_memory && cut_is_word(&edge, "device"))
        return USAGE(error,
                     "--memory needs a server to take the rest, which --cut device rules out");
    edge.expected_requests = requests;
    for (size_t i = 0; i < urls.count; i++)
        if (!cleave_session_connect(session, urls.items[i], &edge, error))
            return false;
    if (urls.count > 0)
        return true;
    for (Flag flag = 0; flag < FLAG_HELP; flag++)
        if (GOAL_FLAGS & TAKES(flag) && option_text(options, flag))
            return USAGE(error, "--%s needs a server: add --edge URL", flag_name(flag));
    return edge.cut_count == 0 || cut_is_word(&edge, "auto") || cut_is_word(&edge, "device") ||
           USAGE(error, "--cut %s needs a server: add --edge URL", edge.cuts[0]);
}

cleave_session *open_session(Model *model, const Options *options, const char *cut, size_t requests,
                             Error *error) {
    int threads;
    cleave_session *session = read_threads(&threads, options, error)
                                  ? cleave_session_create(model, threads, error)
                                  : nullptr;
    if (!session || connect_session(session, options, cut, requests, error))
        return session;
    cleave_session_free(session);
    return nullptr;
}

static bool bind_request(Inquiry *inquiry, const Request *request, Pool *pool, Error *error) {
    const Model *model = inquiry->model;
    const Graph *graph = &model->graph;
    Tensor *values = POOL_NEW(pool, Tensor, graph->value_count, error);
    if (!(inquiry->values = values))
        return false;
    if (request->is_image) {
        inquiry->inputs = model_first_inputs(model);
        return model_bind_image(model, values,
                                (ImageFile){request->files->data, request->files->size}, error);
    }
    return model_bind_inputs(model, values, request->views, request->count, error);
}

bool open_outlook(Outlook *outlook, const Model *model, const Requests *requests, Options *options,
                  Error *error) {
    cleave_edge_options edge;
    Inquiry inquiry = {model, .options = &edge, .url = option_text(options, FLAG_EDGE),
                       .inputs = model->graph.inputs};
    Link *link = &inquiry.link;
    int threads;
    if (!read_edge_options(&edge, options, error) || !read_threads(&threads, options, error) ||
        !option_amount(&link->up_rate, options, FLAG_UPLINK, UNIT_BYTES_PER_SECOND, error) ||
        !option_amount(&link->down_rate, options, FLAG_DOWNLINK, UNIT_BYTES_PER_SECOND, error) ||
        !option_amount(&link->round_trip_seconds, options, FLAG_RTT, UNIT_SECONDS, error))
        return false;
    if (options->flags[FLAG_EDGE].count > 1)
        return USAGE(error, "this looks at one server: give --edge once");
    if (!inquiry.url && !link->up_rate && (link->down_rate || option_text(options, FLAG_RTT)))
        return USAGE(error, "a link needs its rate: add --uplink");
    inquiry.threads = (size_t)(threads ? threads : cpu_budget());
    Request request = {};
    bool ok = requests->count ? request_start(&request, requests->width, error) &&
                                    request_load(&request, requests->files, error) &&
                                    bind_request(&inquiry, &request, &options->pool, error)
                              : (inquiry.values = sample_shapes(model, options, error)) != nullptr;
    ok = ok && outlook_create(outlook, &inquiry, error);
    request_free(&request);
    return ok;
}
