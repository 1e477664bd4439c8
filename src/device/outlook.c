#include "device/outlook.h"

#include "base/clock.h"
#include "device/pilot_state.h"

enum { MOST_CANDIDATES = 400 };

static const Graph *graph_of(const Outlook *outlook) {
    return &outlook->course.terms->model->graph;
}

const char *candidate_name(const Outlook *outlook, const Candidate *candidate) {
    if (candidate->value != NONE)
        return graph_of(outlook)->values[candidate->value].name;
    return candidate == outlook->candidates ? "device" : "edge";
}

static void add_candidate(Outlook *outlook, int value) {
    outlook->candidates[outlook->candidate_count++] =
        (Candidate){value, outlook->scratch.estimate,
                    course_list_sent(&outlook->course, &outlook->scratch, true)};
}

static bool add_one_side(Outlook *outlook, Side side, Error *error) {
    for (size_t i = 0; i < outlook->course.problem.layer_count; i++)
        outlook->scratch.piece_of[i] = side;
    if (!plan_complete(&outlook->scratch, &outlook->course.problem, error))
        return false;
    add_candidate(outlook, NONE);
    return true;
}

static bool add_cut(Outlook *outlook, int value, Error *error) {
    Pool pool = {};
    const size_t *piece_of = part_assign(&outlook->course.whole, graph_of(outlook),
                                         &(IdList){&value, 1}, 1, &pool, error);
    bool ok = piece_of && course_pin(&outlook->scratch, &outlook->course, piece_of, error);
    if (ok && outlook->scratch.estimate.visits > 0)
        add_candidate(outlook, value);
    pool_free(&pool);
    return ok;
}

/* A cut inside a fused step, or after a view, has a twin beside it that is no worse. */
static bool ends_a_step(const Outlook *outlook, size_t layer, const PlanTensor *output) {
    const Course *course = &outlook->course;
    const int *host_of = course->forecasts[SIDE_DEVICE].program->schedule.host_of;
    int node = course->node_of[layer], host = host_of[node];
    for (size_t i = 0; host != NONE && i < output->readers.count; i++)
        if (host_of[course->node_of[output->readers.ids[i]]] == host)
            return false;
    return course->problem.layers[layer].seconds[SIDE_DEVICE] > 0 || (host != NONE && host != node);
}

static bool list_candidates(Outlook *outlook, Error *error) {
    Course *course = &outlook->course;
    const Problem *problem = &course->problem;
    IdList cuts;
    outlook->candidates = POOL_NEW(&course->pool, Candidate, MOST_CANDIDATES + 2, error);
    if (!outlook->candidates ||
        !id_list_create(&cuts, problem->layer_count, &course->pool, error) ||
        !add_one_side(outlook, SIDE_DEVICE, error))
        return false;
    if (!outlook->has_link)
        return true;
    for (size_t i = 0; i < problem->layer_count; i++)
        cuts.ids[i] = NONE;
    for (size_t t = 0; t < problem->tensor_count; t++) {
        int writer = problem->tensors[t].writer;
        if (writer != NONE && ends_a_step(outlook, (size_t)writer, &problem->tensors[t]))
            cuts.ids[writer] = course->value_of[t];
    }
    for (size_t i = 0; i < problem->layer_count; i++)
        if (cuts.ids[i] != NONE)
            cuts.ids[cuts.count++] = cuts.ids[i];
    bool ok = add_one_side(outlook, SIDE_EDGE, error);
    for (size_t i = 0; ok && i < cuts.count; i += divide_up(cuts.count, MOST_CANDIDATES))
        ok = add_cut(outlook, cuts.ids[i], error);
    return ok;
}

static bool find_conditions(Outlook *outlook, const Inquiry *inquiry, Error *error) {
    Remote remote = {};
    outlook->pilot->times_downlink = true;
    bool ok =
        !inquiry->url || (pilot_open_remote(outlook->pilot, &remote, error) &&
                          (pilot_probe(outlook->pilot, &remote, error) ||
                           FAIL_IN(error, "the server %s failed", http_client_url(remote.http))));
    remote_free(&remote);
    outlook->conditions = experience_conditions(&outlook->pilot->experience, clock_seconds());
    Link *link = &outlook->conditions.link, given = inquiry->link;
    if (given.round_trip_seconds > 0)
        link->round_trip_seconds = given.round_trip_seconds;
    if (given.up_rate > 0)
        link->up_rate = link->down_rate = given.up_rate;
    if (given.down_rate > 0)
        link->down_rate = given.down_rate;
    outlook->has_link = inquiry->url || given.up_rate > 0;
    outlook->knows_server = outlook->pilot->terms.edge.cores > 0;
    return ok;
}

static bool choose(Outlook *outlook, bool stays, Error *error) {
    const Graph *graph = graph_of(outlook);
    Course *course = &outlook->course;
    outlook->piece_of = POOL_NEW(&course->pool, size_t, graph->node_count, error);
    outlook->codec_of = POOL_NEW(&course->pool, Codec, graph->value_count, error);
    if (!outlook->piece_of || !outlook->codec_of ||
        !(stays                       ? plan_complete(&outlook->best, &course->problem, error)
          : outlook->pilot->is_pinned ? pilot_pin(outlook->pilot, course, &outlook->best, error)
                                      : plan_choose(&outlook->best, &course->problem, error)))
        return false;
    course_spell_out(course, &outlook->best, outlook->piece_of, outlook->codec_of);
    return (outlook->best.estimate.is_feasible ||
            FAIL(error, CLEAVE_ERROR_LIMIT, "the whole model needs %s of the device's memory",
                 bytes_text(outlook->best.estimate.device_memory).text)) &&
           part_divide(&outlook->division, &course->whole, graph, outlook->piece_of,
                       outlook->best.piece_count, &course->pool, error);
}

bool outlook_create(Outlook *outlook, const Inquiry *inquiry, Error *error) {
    *outlook = (Outlook){.state = monitor_watch()};
    Course *course = &outlook->course;
    cleave_edge_options options = *inquiry->options;
    bool stays = cut_is_word(&options, "device");
    options.cut_count = stays ? 0 : options.cut_count;
    if (!(outlook->pilot =
              pilot_create(inquiry->model, inquiry->threads, inquiry->url, &options, error)) ||
        !find_conditions(outlook, inquiry, error) ||
        !course_create(course, &outlook->pilot->terms, inquiry->inputs, inquiry->values,
                       outlook->state, true, error) ||
        !course_new_plan(&outlook->best, course, error) ||
        !course_new_plan(&outlook->scratch, course, error))
        return false;
    if (outlook->pilot->is_pinned && !outlook->has_link)
        return FAIL(error, CLEAVE_ERROR_USAGE, "a cut needs a link: add --uplink or --edge");
    course_set_conditions(course, &outlook->conditions);
    return list_candidates(outlook, error) && choose(outlook, stays || !outlook->has_link, error);
}

void outlook_free(Outlook *outlook) {
    course_free(&outlook->course);
    if (outlook->pilot)
        pilot_release(outlook->pilot);
}

bool outlook_try_rate(Outlook *outlook, double rate, Error *error) {
    Problem problem = outlook->course.problem;
    problem.link.up_rate = problem.link.down_rate = rate;
    return plan_choose(&outlook->scratch, &problem, error);
}
