/* How the nodes come to do the same thing with no coordinator: each learns where all stand, and
 * draws the same conclusion. */
#include "fog/station_state.h"

#include "base/clock.h"
#include "fog/column.h"
#include "fog/document.h"
#include "fog/score.h"

/* Without padding, as it is shared byte by byte. */
typedef struct {
    uint64_t shape, settings;
    Holding weights, checkpoints;
    uint64_t offer, task, rows, rows_replayed, seed, step_limit;
} Standing;

typedef struct {
    Station *station;
    Pool pool;
    Standing *all;
    size_t count, own;
} Meeting;

/* Covers each node's share of its layer too, which only the cloud may change. */
static uint64_t settings_tag(const Topology *topology) {
    const TrainingSettings *training = &topology->training;
    enum { SETTINGS = 8 };
    double facts[SETTINGS + MAX_FOG_NODES] = {
        (double)training->batch, (double)training->epochs,  (double)training->patience,
        training->rate,          training->weight_decay,    training->validation,
        training->tolerance,     training->is_plain_descent};
    for (size_t n = 0; n < topology->node_count; n++)
        facts[SETTINGS + n] = (double)topology->nodes[n].neurons;
    return tag_of(facts, sizeof facts);
}

static const char *name_of(const Meeting *meeting, size_t node) {
    return meeting->station->topology->nodes[node].name;
}

static bool has_column(const Meeting *meeting, size_t node) {
    return meeting->station->topology->nodes[node].role != FOG_HIDDEN;
}

static Standing own_standing(const Station *station) {
    const StationSettings *settings = &station->settings;
    bool cloud_trains = station->topology->is_centralised && settings->task != TASK_SCORE;
    return (Standing){station->topology->shape,
                      settings_tag(station->topology),
                      shelf_holding(&station->weights),
                      shelf_holding(&station->checkpoints),
                      station->offer.tag,
                      cloud_trains ? TASK_NONE : settings->task,
                      station->table.size / sizeof(double),
                      station->source.rows_taken,
                      settings->job.seed,
                      settings->job.step_limit};
}

static bool meet(Meeting *meeting, Error *error) {
    Station *station = meeting->station;
    station->mesh.round = station->mesh.version = 0;
    memset(meeting->all, 0, meeting->count * sizeof(Standing));
    meeting->all[meeting->own] = own_standing(station);
    if (!mesh_share(&station->mesh, meeting->all, meeting->count * sizeof(Standing), error))
        return false;
    Holding weights[MAX_FOG_NODES] = {}, checkpoints[MAX_FOG_NODES] = {};
    uint64_t row = 0;
    for (size_t n = 0; n < meeting->count; n++) {
        const Standing *standing = &meeting->all[n];
        if (standing->shape != meeting->all->shape)
            return INVALID(error, "%s and %s have different networks in their topology.json",
                           name_of(meeting, 0), name_of(meeting, n));
        weights[n] = standing->weights;
        checkpoints[n] = standing->checkpoints;
        row = MAX(row, standing->rows_replayed);
    }
    if (topology_replays_tables(station->topology))
        source_skip_to_row(&station->source, (size_t)row);
    station->agreed_weights = holdings_in_common(weights, meeting->count);
    station->agreed_checkpoint = holdings_in_common(checkpoints, meeting->count);
    return true;
}

/* The cloud's weights that every node has been offered or holds already; or 0. */
static uint64_t complete_offer(const Meeting *meeting) {
    for (size_t first = 0; first < meeting->count; first++) {
        uint64_t tag = meeting->all[first].offer;
        size_t n = 0;
        while (tag && n < meeting->count &&
               (meeting->all[n].offer == tag || holding_has(meeting->all[n].weights, tag)))
            n++;
        if (n == meeting->count)
            return tag;
    }
    return 0;
}

static bool take_offer(Station *station, uint64_t tag, Error *error) {
    if (station->offer.tag != tag)
        return true;
    if (!shelf_find(&station->weights, tag) &&
        !shelf_put(&station->weights, &station->offer, station->agreed_weights, error))
        return false;
    state_free(&station->offer);
    return true;
}

/* A node that was restarted without its task leaves the others' undone, and is named. */
static Task common_task(const Meeting *meeting, size_t *dissenter) {
    for (size_t n = 0; n < meeting->count; n++)
        if (has_column(meeting, n) && meeting->all[n].task != meeting->all->task) {
            *dissenter = n;
            return TASK_NONE;
        }
    return (Task)meeting->all->task;
}

static bool align_records(Meeting *meeting, size_t *rows, Error *error) {
    Station *station = meeting->station;
    const Journal *journal = &station->journal;
    size_t count = (size_t)(MAX(station->records_end, journal->first) - journal->first);
    Record *records = POOL_NEW(&meeting->pool, Record, count, error);
    double *times = POOL_NEW(&meeting->pool, double, MAX_RECORDED_ROWS, error);
    if (!records || !times ||
        (count && !journal_read(journal, journal->first, count, records, error)))
        return false;
    *rows = meeting->own == topology_actuators(station->topology).begin
                ? records_row_times(times, records, count)
                : 0;
    uint64_t shared = *rows;
    if (!mesh_share(&station->mesh, &shared, sizeof shared, error))
        return false;
    *rows = (size_t)MIN(shared, MAX_RECORDED_ROWS);
    if (!mesh_share(&station->mesh, times, *rows * sizeof(double), error))
        return false;
    if (!buffer_resize(&station->table, *rows * sizeof(double), error))
        return false;
    records_align((double *)station->table.data, times, *rows, records, count,
                  station->node->max_age);
    return true;
}

static bool count_rows(const Meeting *meeting, size_t *rows, Error *error) {
    *rows = (size_t)meeting->all->rows;
    for (size_t n = 0; n < meeting->count; n++)
        if (has_column(meeting, n) && meeting->all[n].rows != *rows)
            return INVALID(error, "%s has %zu rows, and %s has %zu", name_of(meeting, 0), *rows,
                           name_of(meeting, n), (size_t)meeting->all[n].rows);
    return true;
}

/* Finds the rows that every node can use, and a tag for all their data. Only that tag and which
 * rows have gaps leave a node. */
static bool share_rows(Meeting *meeting, Task task, Rows *rows, size_t *total, uint64_t *data,
                       Error *error) {
    Station *station = meeting->station;
    if (!(task == TASK_TRAIN_ON_RECORDS ? align_records(meeting, total, error)
                                        : count_rows(meeting, total, error)))
        return false;
    size_t size = meeting->count * sizeof(uint64_t) + divide_up(*total, 8);
    uint64_t *tags = pool_array(&meeting->pool, size, 1, error);
    if (!tags)
        return false;
    uint8_t *unusable = (uint8_t *)(tags + meeting->count);
    if (has_column(meeting, meeting->own)) {
        column_mark_gaps((double *)station->table.data, *total, station->node, unusable);
        tags[meeting->own] = tag_of(station->table.data, station->table.size);
    }
    station->member.readings = (const double *)station->table.data;
    if (!mesh_share(&station->mesh, tags, size, error))
        return false;
    *data = tag_of(tags, size);
    return rows_usable(rows, unusable, *total, &meeting->pool, error);
}

/* The member gets a copy of the state, or else a blank one. */
static bool adopt(Station *station, const NodeState *state, Error *error) {
    NodeState *own = &station->member.state;
    state_free(own);
    if (!state)
        return state_create(own, station->topology, station->node,
                            written_share(station->topology, station->node), error);
    return state_copy(own, state, error);
}

static void set_result(Station *station, json_t *result, Rows rows, size_t total) {
    json_object_update_new(result, json_pack("{s:I, s:I}", "rows", (json_int_t)rows.count,
                                             "rows_left_out", (json_int_t)(total - rows.count)));
    json_decref(station->result);
    station->result = result;
}

/* `has_trained` says that there are new weights, on which the nodes must meet again. */
static bool train(Meeting *meeting, Task task, bool *has_trained, Error *error) {
    Station *station = meeting->station;
    const Standing *first = meeting->all;
    for (size_t n = 0; n < meeting->count; n++)
        if (meeting->all[n].settings != first->settings)
            return INVALID(error, "%s and %s have different training settings or neurons",
                           name_of(meeting, 0), name_of(meeting, n));
    Rows rows;
    size_t total;
    uint64_t facts[] = {0, first->settings, first->seed, first->step_limit};
    if (!share_rows(meeting, task, &rows, &total, facts, error))
        return false;
    uint64_t job = tag_of(facts, sizeof facts);
    const NodeState *trained = shelf_find(&station->weights, station->agreed_weights),
                    *checkpoint = shelf_find(&station->checkpoints, station->agreed_checkpoint);
    if (trained && trained->job == job) {
        shelf_empty(&station->checkpoints);
        set_result(station,
                   json_pack("{s:f, s:I}", "seconds", station->training_seconds, "steps",
                             (json_int_t)station->training_steps),
                   rows, total);
        return true;
    }
    NodeState *state = &station->member.state;
    if (!adopt(station, checkpoint && checkpoint->job == job ? checkpoint : nullptr, error))
        return false;
    state->job = job;
    station->phase = "training";
    if (station->actuator.node)
        actuator_doubt(&station->actuator, 0, "it is training");
    double start = clock_seconds();
    size_t steps_before = state->progress.steps;
    station->checkpoint_due_at = start + station->topology->checkpoint_seconds;
    if (!team_train(&station->team, rows, (Job){first->seed, (size_t)first->step_limit}, error))
        return false;
    station->training_seconds = clock_seconds() - start;
    station->training_steps = state->progress.steps - steps_before;
    *has_trained = true;
    return shelf_put(&station->weights, state, station->agreed_weights, error);
}

static bool score(Meeting *meeting, Error *error) {
    Station *station = meeting->station;
    const FogNode *node = station->node;
    Rows rows;
    size_t total;
    if (!share_rows(meeting, TASK_SCORE, &rows, &total, &(uint64_t){}, error))
        return false;
    if (rows.count == 0)
        return INVALID(error, "no row has every reading and label");
    station->phase = "scoring";
    size_t width = node->role == FOG_ACTUATOR ? MAX(node->classes.count, 1) : 0;
    double *answers = POOL_NEW(&meeting->pool, double, rows.count *width, error);
    if (!answers || !team_answer(&station->team, rows, answers, error))
        return false;
    json_t *result =
        width ? score_answers(node, answers, station->member.readings, rows, error) : json_object();
    set_result(station, result, rows, total);
    return result || OUT_OF_MEMORY(error);
}

static bool explain_lack_of_weights(const Meeting *meeting, size_t dissenter, Error *error) {
    if (dissenter)
        return INVALID(error, "%s and %s were not both started with --train", name_of(meeting, 0),
                       name_of(meeting, dissenter));
    size_t empty = 0, lacking = 0;
    for (size_t n = meeting->count; n-- > 0;)
        if (!meeting->all[n].weights.tags[0]) {
            empty++;
            lacking = n;
        }
    if (empty == meeting->count)
        return INVALID(error, "the network has not been trained");
    return empty ? INVALID(error, "%s has no weights", name_of(meeting, lacking))
                 : INVALID(error, "the nodes hold weights from different trainings");
}

/* Returns true if the nodes should meet again, or are ready to run. */
static bool prepare(Meeting *meeting, bool *is_ready, Error *error) {
    Station *station = meeting->station;
    station->phase = "agreeing";
    if (!meet(meeting, error))
        return false;
    uint64_t offer = complete_offer(meeting);
    if (offer)
        return take_offer(station, offer, error);
    station->is_settled = true;
    station->due_at = 0;
    size_t dissenter = 0;
    Task task = common_task(meeting, &dissenter);
    bool has_trained = false;
    if ((task == TASK_TRAIN || task == TASK_TRAIN_ON_RECORDS) &&
        !train(meeting, task, &has_trained, error))
        return false;
    if (has_trained)
        return true;
    if (!station->agreed_weights)
        return explain_lack_of_weights(meeting, dissenter, error);
    *is_ready = true;
    return adopt(station, shelf_find(&station->weights, station->agreed_weights), error) &&
           (task != TASK_SCORE || score(meeting, error));
}

bool station_work(Station *station, Error *error) {
    const Topology *topology = station->topology;
    for (bool is_ready = false; !is_ready;) {
        Meeting meeting = {station, .count = topology->node_count,
                           .own = topology_index(topology, station->node)};
        bool ok = (meeting.all = POOL_NEW(&meeting.pool, Standing, meeting.count, error)) &&
                  prepare(&meeting, &is_ready, error);
        pool_free(&meeting.pool);
        if (!ok)
            return false;
    }
    *station->noted_problem.text = 0;
    station->phase = station->settings.stays_idle ? "idle" : "running";
    while (station->settings.stays_idle && mesh_holds(&station->mesh, error))
        station_wait(station, INFINITY);
    return !station->settings.stays_idle && station_run_live(station, error);
}
