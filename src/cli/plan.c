/* cleave plan */
#include "base/file.h"
#include "cli/planning.h"

static const Graph *graph_of(const Outlook *outlook) {
    return &outlook->course.terms->model->graph;
}

static json_t *estimate_json(const Estimate *e) {
    return json_pack("{sf, sf, sf, sf, sI, sI, sI, sf, sf, sf, sb}", "predicted_ms",
                     1e3 * e->seconds, "device_ms", 1e3 * e->device_seconds, "link_ms",
                     1e3 * e->link_seconds, "edge_ms", 1e3 * e->edge_seconds, "bytes_up",
                     (json_int_t)e->bytes_up, "bytes_down", (json_int_t)e->bytes_down,
                     "device_memory", (json_int_t)e->device_memory, "modelled_energy_mj",
                     1e3 * e->joules, "period_ms", 1e3 * e->period_seconds, "local_share",
                     e->local_share, "feasible", e->is_feasible);
}

/* What to give --cut, once for each item, to pin this plan. */
static json_t *cuts_json(const Outlook *outlook) {
    const Division *division = &outlook->division;
    json_t *cuts = json_array();
    for (size_t piece = 0; piece + 1 < division->count; piece++) {
        IdList ids = division->pieces[piece].nodes.count ? division->pieces[piece].outputs
                                                         : division->pieces[piece + 1].inputs;
        char *names = nullptr;
        size_t size;
        FILE *text = open_memstream(&names, &size);
        for (size_t i = 0; text && i < ids.count; i++)
            fprintf(text, "%s%s", i ? "," : "", graph_of(outlook)->values[ids.ids[i]].name);
        if (text)
            fclose(text);
        json_array_append_new(cuts, json_text(names));
        free(names);
    }
    return cuts;
}

static json_t *layers_json(const Outlook *outlook) {
    const Course *course = &outlook->course;
    const Graph *graph = graph_of(outlook);
    json_t *layers = json_array();
    for (size_t i = 0; i < course->problem.layer_count; i++) {
        const Node *node = &graph->nodes[course->node_of[i]];
        const double *seconds = course->problem.layers[i].seconds;
        int output = node->outputs.ids[0];
        json_array_append_new(layers, json_pack("{so, ss, sf, sf, ss}", "tensor",
                                                json_text(graph->values[output].name), "op",
                                                node->type, "device_ms", 1e3 * seconds[SIDE_DEVICE],
                                                "edge_ms", 1e3 * seconds[SIDE_EDGE], "place",
                                                outlook->best.piece_of[i] % 2 ? "edge" : "device"));
    }
    return layers;
}

static json_t *outlook_json(const Outlook *outlook) {
    const SystemState *state = &outlook->state;
    const Link *link = &outlook->conditions.link;
    ShortText name = course_plan_name(&outlook->course, &outlook->best);
    json_t *root = estimate_json(&outlook->best.estimate), *candidates = json_array();
    for (const Candidate *c = outlook->candidates;
         c < outlook->candidates + outlook->candidate_count; c++) {
        json_t *row = estimate_json(&c->estimate);
        json_object_update_new(row,
                               json_pack("{so, ss}", "cut", json_text(candidate_name(outlook, c)),
                                         "codecs", c->codecs.text));
        json_array_append_new(candidates, row);
    }
    bool is_one_side = text_equal(name.text, "device") || text_equal(name.text, "edge");
    json_object_update_new(
        root, json_pack("{ss, so, sb, s{sf, sf, sf, sf, sf, sf}, so*, so, so}", "placement",
                        is_one_side ? name.text : "split", "cuts", cuts_json(outlook), "profiled",
                        outlook->course.terms->device.predictor_count > 0, "system", "cores",
                        state->cores, "quota", state->quota, "load", state->load, "megahertz",
                        state->megahertz, "memory_free", state->memory_free, "memory_used",
                        state->memory_used, "link",
                        outlook->has_link
                            ? json_pack("{sf, sf, sf}", "rtt_ms", 1e3 * link->round_trip_seconds,
                                        "uplink_mbit", link->up_rate * 8e-6, "downlink_mbit",
                                        link->down_rate * 8e-6)
                            : nullptr,
                        "candidates", candidates, "layers", layers_json(outlook)));
    return root;
}

static void print_setting(const Outlook *outlook) {
    const Terms *terms = outlook->course.terms;
    const SystemState *state = &outlook->state;
    const Link *link = &outlook->conditions.link;
    const Setting *edge = &outlook->course.forecasts[SIDE_EDGE].setting;
    printf("device  %s x %zu, %.2g of %.0f cores allowed, %.1f busy, %s free; %s\n",
           terms->device.isa, terms->device_threads, state->quota, state->cores, state->load,
           bytes_text((size_t)state->memory_free).text,
           terms->device.predictor_count ? "profiled"
                                         : "roughly estimated (`cleave profile` does better)");
    if (!outlook->has_link)
        return;
    printf("server  %s x %zu; %s\n", outlook->course.forecasts[SIDE_EDGE].profile->isa,
           edge->machine->threads,
           !outlook->knows_server        ? "taken to be this machine, idle"
           : terms->edge.predictor_count ? "profiled"
                                         : "roughly estimated");
    printf("link    %.3g Mbit/s up, %.3g down, round trip %.3g ms\n", link->up_rate * 8e-6,
           link->down_rate * 8e-6, 1e3 * link->round_trip_seconds);
}

static void print_row(const char *name, int width, const Estimate *e, const char *codecs,
                      Objective objective) {
    printf("%-*s %9.2f %9.2f %9.2f %9.2f", width, printable(name).text, 1e3 * e->device_seconds,
           1e3 * e->link_seconds, 1e3 * e->edge_seconds, 1e3 * e->seconds);
    if (objective != OBJECTIVE_LATENCY)
        printf(" %12.1f", objective == OBJECTIVE_ENERGY ? 1e3 * e->joules : 1 / e->period_seconds);
    printf(" %9s  %s%s\n", bytes_text((size_t)e->bytes_up).text, codecs,
           e->is_feasible ? "" : " (past a limit)");
}

static void print_table(const Outlook *outlook) {
    Objective objective = outlook->course.problem.goal.objective;
    const Estimate *best = &outlook->best.estimate;
    int width = (int)strlen("cut");
    for (size_t i = 0; i < outlook->candidate_count; i++)
        width = MAX(width,
                    (int)strlen(printable(candidate_name(outlook, &outlook->candidates[i])).text));
    printf("%-*s %9s %9s %9s %9s", width, "cut", "device ms", "link ms", "server ms", "total ms");
    if (objective != OBJECTIVE_LATENCY)
        printf(" %12s", objective == OBJECTIVE_ENERGY ? "modelled mJ" : "frames/s");
    printf(" %9s  codecs\n", "up");
    for (const Candidate *c = outlook->candidates;
         c < outlook->candidates + outlook->candidate_count; c++)
        print_row(candidate_name(outlook, c), width, &c->estimate, c->codecs.text, objective);
    puts("");
    print_setting(outlook);
    printf("plan    %s: %.2f ms",
           printable(course_plan_name(&outlook->course, &outlook->best).text).text,
           1e3 * best->seconds);
    if (objective == OBJECTIVE_ENERGY)
        printf(", %.1f mJ as modelled", 1e3 * best->joules);
    if (objective == OBJECTIVE_THROUGHPUT)
        printf(", %.1f frames/s with %.0f%% of them whole on the device", 1 / best->period_seconds,
               100 * best->local_share);
    if (best->visits > 0)
        printf(", against %.2f ms on the device", 1e3 * outlook->candidates->estimate.seconds);
    if (outlook->best.piece_count > 2)
        printf(", changing sides %zu times", outlook->best.piece_count - 1);
    double deadline = outlook->course.problem.goal.deadline_seconds;
    if (deadline > 0 && best->seconds > deadline)
        printf(", which misses the deadline");
    puts(outlook->has_link ? "" : " (add --uplink or --edge to see cuts)");
}

static bool check_paths(const Options *options, const Requests *requests, Error *error) {
    for (size_t i = 0; i < requests->count * requests->width; i++)
        if (!check_not_overwritten(requests->files[i].path, options, FLAG_HTML, error))
            return false;
    if (requests->count > 1)
        print_note("planning for the first input, %s", requests->files->path);
    return check_output(options, FLAG_HTML, error);
}

static bool run(Options *options, Error *error) {
    const char *page = option_text(options, FLAG_HTML), *source = options->operands.items[0];

    Model *model = open_model(options, error);
    Requests requests;
    Outlook outlook = {};
    bool ok = model && requests_list(&requests, model, options, error) &&
              check_paths(options, &requests, error) &&
              open_outlook(&outlook, model, &requests, options, error) &&
              (!page || write_plan_page(&outlook, path_name(source), page, error));
    if (ok && option_text(options, FLAG_JSON))
        ok = print_json(outlook_json(&outlook), error);
    else if (ok)
        print_table(&outlook);
    outlook_free(&outlook);
    cleave_model_free(model);
    return ok;
}

const Command command_plan = {
    "plan",
    "MODEL [INPUT] ",
    "predict each cut's time, and choose",
    "Predicts the device's, the link's and the server's time at each cut, without running the\n"
    "model. Describe the link with --uplink and --rtt, or have it measured with --edge. With an\n"
    "image as INPUT, decoding it counts, and sending it is a candidate.",
    1,
    SIZE_MAX,
    SESSION_FLAGS | TAKES(FLAG_UPLINK) | TAKES(FLAG_DOWNLINK) | TAKES(FLAG_RTT) | TAKES(FLAG_HTML) |
        TAKES(FLAG_JSON) | TAKES(FLAG_SHAPE),
    run};
