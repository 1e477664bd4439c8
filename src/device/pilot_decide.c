#include "base/clock.h"
#include "base/statistics.h"
#include "device/pilot_state.h"

/* Planning again takes a change of this much in something. */
static const double LEAST_CHANGE = 0.08;

/* Between probes of a server that is standing by, or that has told the device to run locally. */
static const double STANDBY_SECONDS = 2, UNINVITED_SECONDS = 10;

/* Between probes under the energy objective, since each wakes the radio. */
static const double THRIFTY_SECONDS = 60;

/* A server that seems of no use is greeted again, ever more seldom: the link may have been slow. */
static const double FIRST_GLANCE_SECONDS = 4, LONGEST_GLANCE_SECONDS = 3600;

/* How well a tensor compresses is forgotten after so many requests that did not try. */
enum { UNCODED_REQUESTS = 200 };

/* The score of a failing server, for a device that cannot do without one. */
static const double LAST_RESORT = 1e30;

/* How fast the sizes of a stream's images are followed. */
static const double IMAGE_WEIGHT = 0.1;

typedef struct {
    IdList inputs;
    const Tensor *values;
} TrackKey;

static void free_track(void *track) {
    course_free(&((Track *)track)->course);
    free(track);
}

void pilot_forget_tracks(Pilot *pilot) { recent_free(&pilot->tracks, free_track); }

static bool fits_track(const void *item, const void *key) {
    const Course *course = &((const Track *)item)->course;
    const TrackKey *request = key;
    return id_list_equal(course->whole.inputs, request->inputs) &&
           program_fits(course->forecasts[SIDE_DEVICE].program, request->values);
}

size_t *pilot_pinned_pieces(const Pilot *pilot, const Part *whole, Pool *pool, Error *error) {
    const Graph *graph = &pilot->terms.model->graph;
    size_t *piece_of =
        part_assign(whole, graph, pilot->frontiers, pilot->frontier_count, pool, error);
    for (size_t n = 0; piece_of && !pilot->frontiers && n < graph->node_count; n++)
        piece_of[n] = SIDE_EDGE;
    return piece_of;
}

static bool name_broken_limit(const Estimate *estimate, const Goal *goal, Error *error) {
    size_t bytes = (size_t)(estimate->bytes_up + estimate->bytes_down);
    if (goal->device_memory > 0 && estimate->device_memory > goal->device_memory)
        return FAIL(error, CLEAVE_ERROR_USAGE,
                    "this cut takes %s of the device's memory, and %s are allowed",
                    bytes_text(estimate->device_memory).text, bytes_text(goal->device_memory).text);
    if (goal->data_budget > 0 && bytes >= goal->data_budget)
        return FAIL(error, CLEAVE_ERROR_USAGE, "this cut moves about %s, and the data budget is %s",
                    bytes_text(bytes).text, bytes_text(goal->data_budget).text);
    return FAIL(error, CLEAVE_ERROR_USAGE, "this cut sends the input, which is to stay local");
}

bool pilot_pin(const Pilot *pilot, Course *course, Plan *plan, Error *error) {
    const size_t *piece_of = pilot_pinned_pieces(pilot, &course->whole, &course->pool, error);
    return piece_of && course_pin(plan, course, piece_of, error) &&
           (plan->estimate.is_feasible ||
            name_broken_limit(&plan->estimate, &course->problem.goal, error));
}

static Track *add_track(Pilot *pilot, IdList inputs, const Tensor *values, Error *error) {
    Track *track = memory_aligned(sizeof *track, error);
    if (!track)
        return nullptr;
    *track = (Track){};
    Course *course = &track->course;
    Conditions conditions = experience_conditions(&pilot->experience, clock_seconds());
    bool ok = course_create(course, &pilot->terms, inputs, values, monitor_read(&pilot->monitor),
                            !pilot->is_pinned, error) &&
              course_new_plan(&track->current, course, error) &&
              course_new_plan(&track->rival, course, error) &&
              course_new_plan(&track->local, course, error) &&
              course_new_plan(&track->wish, course, error) &&
              course_new_plan(&track->scratch, course, error);
    for (size_t i = 0; ok && i < SPARE_PLANS; i++)
        ok = course_new_plan(&track->spares[i], course, error);
    if (ok)
        course_set_conditions(course, &conditions);
    if (!ok || (pilot->is_pinned && !pilot_pin(pilot, course, &track->current, error))) {
        free_track(track);
        return nullptr;
    }
    recent_add(&pilot->tracks, track, free_track);
    return track;
}

static Track *find_track(Pilot *pilot, IdList inputs, Tensor *values, Meter *meter, Error *error) {
    const Model *model = pilot->terms.model;
    bool is_image = id_list_index(inputs, model->image_file) != NONE;
    Machine machine = profile_machine(&pilot->terms.device, 1);
    Pool pool = {};
    bool ok = !is_image || image_layers_infer(model, values, &machine, (Layer[IMAGE_LAYER_COUNT]){},
                                              &pool, error);
    pool_free(&pool);
    Track *track =
        ok ? recent_find(&pilot->tracks, fits_track, &(TrackKey){inputs, values}) : nullptr;
    for (Side side = SIDE_DEVICE; track && is_image && side <= SIDE_EDGE; side++)
        if (!forecast_follow_image(&track->course.forecasts[side], &values[model->image_file],
                                   IMAGE_WEIGHT, error))
            return nullptr;
    if (track || !ok)
        return track;
    double start = clock_seconds();
    track = add_track(pilot, inputs, values, error);
    meter->setup_seconds += clock_seconds() - start;
    return track;
}

static void follow_system(Pilot *pilot, Track *track) {
    Forecast *forecast = &track->course.forecasts[SIDE_DEVICE];
    SystemState state = monitor_read(&pilot->monitor);
    size_t threads = pilot->terms.device_threads;
    if (fabs(log(system_share(&state, threads) / system_share(&forecast->setting.state, threads))) <
        2 * LEAST_CHANGE)
        return;
    double before = course_work(&track->course, &track->local, 0, SIDE_DEVICE).network;
    forecast_set_state(forecast, state);
    if (before > 0)
        experience_rebase(&pilot->experience,
                          course_work(&track->course, &track->local, 0, SIDE_DEVICE).network /
                              before,
                          clock_seconds());
}

static bool has_changed(Track *track, const Decision *decision) {
    const Conditions *now = &decision->conditions;
    const Course *course = &track->course;
    double first_bytes =
        course->whole.inputs.count
            ? (double)tensor_bytes(
                  &course->forecasts[SIDE_DEVICE].tensors[course->whole.inputs.ids[0]])
            : 0;
    double exact_shares = 1;
    for (size_t i = 0; i < course->problem.tensor_count; i++)
        exact_shares += now->exact_shares[course->value_of[i]];
    const double signature[SIGNATURE_LENGTH] = {
        now->link.round_trip_seconds + now->link.queue_seconds,
        now->link.up_rate,
        now->link.down_rate,
        first_bytes,
        exact_shares,
        decision->whole[SIDE_DEVICE].image * now->paces[SIDE_DEVICE].image,
        decision->whole[SIDE_DEVICE].network * now->paces[SIDE_DEVICE].network,
        now->paces[SIDE_EDGE].image,
        now->paces[SIDE_EDGE].network,
        now->paces[SIDE_DEVICE].image,
        course->problem.goal.interval_seconds};
    for (size_t i = 0; i < SIGNATURE_LENGTH; i++)
        if (fabs(signature[i] - track->signature[i]) > LEAST_CHANGE * track->signature[i]) {
            memcpy(track->signature, signature, sizeof signature);
            return true;
        }
    return false;
}

static void describe_plan(Decision *decision, const Track *track) {
    const Plan *plan = &track->current;
    if (decision->plan_number != track->plan_number)
        course_spell_out(&track->course, plan, decision->piece_of, decision->codec_of);
    decision->plan_number = track->plan_number;
    decision->piece_count = plan->piece_count;
    decision->bytes_down = plan->estimate.bytes_down;
    decision->may_run_locally = track->local.estimate.is_feasible && track->has_local_weights;
    decision->may_deploy = track->must_deploy || !decision->may_run_locally;
    for (size_t piece = 0; piece < plan->piece_count; piece++)
        for (Side side = SIDE_DEVICE; side <= SIDE_EDGE; side++)
            decision->work[piece][side] = course_work(&track->course, plan, piece, side);
}

static bool decide(Pilot *pilot, Decision *decision, IdList inputs, Tensor *values, Meter *meter,
                   Error *error) {
    Track *track = find_track(pilot, inputs, values, meter, error);
    if (!track)
        return false;
    follow_system(pilot, track);
    Goal *goal = &track->course.problem.goal;
    if (goal->objective == OBJECTIVE_ENERGY && !pilot->terms.goal.interval_seconds)
        goal->interval_seconds = pilot->enrolment.period;
    if (++pilot->experience.uncoded_requests == UNCODED_REQUESTS)
        memset(pilot->experience.exact_shares, 0,
               pilot->terms.model->graph.value_count * sizeof(double));

    decision->conditions = experience_conditions(&pilot->experience, clock_seconds());
    for (Side side = SIDE_DEVICE; side <= SIDE_EDGE; side++)
        decision->whole[side] = course_work(&track->course, &track->local, 0, side);
    double start = clock_seconds();
    bool is_first = !track->has_plan;
    /* The server may turn out to have lost weights at any time. */
    uint64_t epoch = 2 * pilot->epoch + pilot->stock.is_surveyed;
    bool is_outdated = has_changed(track, decision) || track->epoch != epoch;
    track->epoch = epoch;
    /* If no plan seems to fit any more, the last one stays, and each request's real size decides.
     */
    if (is_outdated && !track_replan(pilot, track, &decision->conditions, error) &&
        (is_first || error->status != CLEAVE_ERROR_LIMIT)) {
        memset(track->signature, 0, sizeof track->signature);
        return false;
    }
    track->has_plan = true;
    meter->setup_seconds += is_first ? clock_seconds() - start : 0;
    describe_plan(decision, track);
    const Estimate *estimate = &track->current.estimate;
    bool is_free = !pilot->is_pinned && decision->may_run_locally,
         is_failing = pilot->needs_greeting;
    decision->is_steady = experience_is_steady(&pilot->experience);
    decision->is_local = estimate->visits == 0 || (is_free && is_failing);
    decision->score = !is_failing                 ? estimate->score
                      : decision->may_run_locally ? INFINITY
                                                  : LAST_RESORT;
    decision->hoped_score = is_failing || track->wish_bytes[SIDE_EDGE] == 0
                                ? decision->score
                                : track->wish.estimate.score;
    decision->wants_survey = pilot->needs_survey =
        !pilot->stock.is_surveyed && track->wish_bytes[SIDE_EDGE] > 0 && !is_failing;
    return true;
}

bool pilot_decide(Pilot *pilot, Decision *decision, IdList inputs, Tensor *values, Meter *meter,
                  Error *error) {
    pthread_mutex_lock(&pilot->lock);
    bool ok = decide(pilot, decision, inputs, values, meter, error);
    pthread_mutex_unlock(&pilot->lock);
    return ok;
}

static bool wants_glance(Pilot *pilot, double now) {
    if (now < pilot->glance_time)
        return false;
    bool is_first = pilot->glance_pause == 0;
    pilot->glance_pause =
        CLAMP(2 * pilot->glance_pause, FIRST_GLANCE_SECONDS, LONGEST_GLANCE_SECONDS);
    pilot->glance_time = now + pilot->glance_pause;
    return !is_first;
}

static bool wants_probe(Pilot *pilot, const Track *track, const Decision *decision, bool is_chosen,
                        double now) {
    bool is_local = track->current.estimate.visits == 0;
    if (pilot->is_probing || now < pilot->retry_time)
        return false;
    if (is_local && !track->could_gain && pilot->has_met_server && !pilot->needs_survey)
        return wants_glance(pilot, now);
    if (is_chosen && (pilot->is_pinned || !decision->is_local))
        return false;
    double pause = pilot->terms.goal.objective == OBJECTIVE_ENERGY ? THRIFTY_SECONDS
                   : pilot->enrolment.ruling.is_binding            ? UNINVITED_SECONDS
                   : is_chosen                                     ? 0
                                                                   : STANDBY_SECONDS;
    bool is_stale = link_is_stale(&pilot->experience.link) && !pilot->courier.is_working &&
                    now - pilot->measured_time > pause;
    pilot->needs_measuring |= is_stale || pilot->needs_greeting;
    return pilot->needs_measuring || pilot->needs_survey || enrolment_wants_contact(pilot, now);
}

void pilot_begin(Pilot *pilot, Decision *decision, Standing standing) {
    double now = clock_seconds();
    pthread_mutex_lock(&pilot->lock);
    Track *track = pilot->tracks.items[0]; /* Null if a greeting has just changed the forecasts */
    pilot->running++;
    link_note_request(&pilot->experience.link);
    decision->wants_probe = decision->takes_whole_frame = decision->lacks_deployment = false;
    if (track) {
        const Estimate *estimate = &track->current.estimate;
        enrolment_begin(
            pilot,
            standing.is_chosen &&
                (estimate->visits > 0 || (track->could_gain && track->wish_bytes[SIDE_EDGE] == 0 &&
                                          pilot->stock.is_surveyed)),
            now);
        courier_consider(pilot, track, &decision->conditions, standing);
        decision->wants_probe = wants_probe(pilot, track, decision, standing.is_chosen, now);
        decision->lacks_deployment = !pilot->courier.is_working && pilot->stock.is_surveyed &&
                                     decision->hoped_score < (1 - 2 * LEAST_GAIN) * standing.score;
        decision->takes_whole_frame = standing.is_chosen && !pilot->is_pinned &&
                                      decision->may_run_locally &&
                                      pilot->terms.goal.objective == OBJECTIVE_THROUGHPUT &&
                                      estimate->visits > 0 && estimate->local_share > LEAST_GAIN &&
                                      pilot->running > 2 && !pilot->is_taking_whole_frame;
    }
    pilot->is_taking_whole_frame |= decision->takes_whole_frame;
    decision->is_local |= decision->takes_whole_frame;
    pthread_mutex_unlock(&pilot->lock);
}

void pilot_finish(Pilot *pilot, const Decision *decision, double seconds, size_t bytes) {
    pthread_mutex_lock(&pilot->lock);
    pilot->running--;
    pilot->is_taking_whole_frame &= !decision->takes_whole_frame;
    pilot->enrolment.ended = clock_seconds();
    average_follow(&pilot->enrolment.application.measured_seconds, seconds);
    if (pilot->courier.is_working) {
        pilot->courier.credit += fmax((double)pilot->terms.goal.data_budget - (double)bytes, 0);
        pthread_cond_signal(&pilot->courier.changed);
    }
    pthread_mutex_unlock(&pilot->lock);
}

bool decision_create(Decision *decision, const Graph *graph, Error *error) {
    Pool *pool = &decision->pool;
    decision->piece_of = POOL_NEW(pool, size_t, graph->node_count, error);
    decision->codec_of = POOL_NEW(pool, Codec, graph->value_count, error);
    decision->work = pool_array(pool, graph->node_count + 2, sizeof *decision->work, error);
    return decision->piece_of && decision->codec_of && decision->work;
}
