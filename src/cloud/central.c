#include "cloud/central.h"

#include "fog/column.h"
#include "fog/document.h"
#include "fog/journal.h"

static bool begin_round(Team *team, size_t, Error *error) {
    const CentralTraining *training = team->context;
    return training->carry_on(training->context, &team->members->state.progress, error);
}

static bool take_inputs(Team *team, Member *member, Error *) {
    Range before = team->topology->layers[member->node->layer - 1].nodes;
    for (const Member *from = team->members + before.begin; from < team->members + before.end;
         from++)
        for (size_t row = 0; row < team->batch; row++)
            memcpy(member->neurons.inputs + row * member->state.inputs + from->state.first_neuron,
                   from->outputs + row * from->state.neurons, from->state.neurons * sizeof(float));
    return true;
}

static bool take_residuals(Team *team, Member *member, Error *) {
    Range after = team->topology->layers[member->node->layer + 1].nodes;
    size_t width = member->state.neurons;
    for (const Member *from = team->members + after.begin; from < team->members + after.end; from++)
        for (size_t row = 0; row < team->batch; row++)
            for (size_t n = 0; n < width; n++)
                member->neurons.output_residuals[row * width + n] +=
                    from->neurons
                        .input_residuals[row * from->state.inputs + member->state.first_neuron + n];
    return true;
}

static bool leave_in_place(Team *, Member *, Error *) { return true; }

static bool add_losses(Team *team, Losses *total, Error *) {
    *total = (Losses){};
    for (size_t m = 0; m < team->member_count; m++)
        losses_add(total, team->members[m].losses);
    return true;
}

static bool end_epoch(Team *team, Error *error) { return begin_round(team, 0, error); }

static const Exchange IN_MEMORY = {begin_round,    take_inputs, leave_in_place, take_residuals,
                                   leave_in_place, add_losses,  end_epoch};

/* Each node has one neuron, and each further one goes to the node that it leaves least full. */
static bool share_layer(size_t *neurons, const Topology *topology, size_t layer, Error *error) {
    Range nodes = topology->layers[layer].nodes;
    size_t width = topology->layers[layer].width;
    for (size_t n = nodes.begin; n < nodes.end; n++)
        neurons[n] = 1;
    for (size_t placed = range_size(nodes); placed < width; placed++) {
        size_t best = nodes.begin;
        for (size_t n = nodes.begin; n < nodes.end; n++)
            if ((neurons[n] + 1) * topology->nodes[best].capacity <
                (neurons[best] + 1) * topology->nodes[n].capacity)
                best = n;
        if (++neurons[best] > topology->nodes[best].capacity)
            return INVALID(error, "layer %zu has %zu neurons, and its nodes' capacity is %zu",
                           layer, width, placed);
    }
    return true;
}

static bool place(Member *members, const Topology *topology, Error *error) {
    size_t neurons[MAX_FOG_NODES] = {};
    for (size_t layer = 1; layer + 1 < topology->layer_count; layer++)
        if (!share_layer(neurons, topology, layer, error))
            return false;
    for (size_t n = 0, first = 0; n < topology->node_count; first += members[n++].state.neurons) {
        const FogNode *node = members[n].node = &topology->nodes[n];
        first = n == topology->layers[node->layer].nodes.begin ? 0 : first;
        Range share = {first, first + (node->role == FOG_HIDDEN ? neurons[n] : node->neurons)};
        if (!state_create(&members[n].state, topology, node, share, error))
            return false;
    }
    return true;
}

typedef struct {
    const CentralTraining *training;
    const FogNode *labeller; /* whose labels make the rows */
    Pool *pool;
    Buffer records;
    double *times; /* of the rows, for live readings */
    size_t rows;
    uint8_t *unusable;
} Gathering;

static bool gather_column(Gathering *gathering, Member *member, uint64_t series, Error *error) {
    const FogNode *node = member->node;
    if (!buffer_resize(&gathering->records, 0, error) ||
        !archive_load_readings(gathering->training->database, node, series, &gathering->records,
                               error))
        return false;
    Record *records = (Record *)gathering->records.data;
    size_t count = gathering->records.size / sizeof(Record);
    if (node == gathering->labeller) {
        if (!series &&
            !(gathering->times = POOL_NEW(gathering->pool, double, MAX_RECORDED_ROWS, error)))
            return false;
        gathering->rows = series ? count : records_row_times(gathering->times, records, count);
        gathering->unusable =
            POOL_NEW(gathering->pool, uint8_t, divide_up(gathering->rows, 8), error);
    }
    if (!series != (gathering->times != nullptr))
        return INVALID(error, "%s and %s were not both started with --train",
                       gathering->labeller->name, node->name);
    if (series && count != gathering->rows)
        return INVALID(error, "%s has %zu rows, and %s has %zu", gathering->labeller->name,
                       gathering->rows, node->name, count);
    double *readings = POOL_NEW(gathering->pool, double, gathering->rows, error);
    if (!readings || !gathering->unusable)
        return false;
    for (size_t row = 0; series && row < count; row++)
        readings[row] = records[row].value;
    if (!series)
        records_align(readings, gathering->times, gathering->rows, records, count, node->max_age);
    for (size_t row = 0; node->classes.count > 0 && row < gathering->rows; row++)
        if (readings[row] < 0 || readings[row] >= (double)node->classes.count)
            return INVALID(error, "%s has sent a class that topology.json does not list",
                           node->name);
    column_mark_gaps(readings, gathering->rows, node, gathering->unusable);
    member->readings = readings;
    return true;
}

static bool gather(Rows *rows, TrainingRun *run, const Team *team, Pool *pool, Error *error) {
    const CentralTraining *training = team->context;
    size_t first = topology_actuators(team->topology).begin;
    Gathering gathering = {training, team->members[first].node, pool};
    bool ok = true;
    for (size_t i = 0; ok && i < team->member_count; i++) {
        size_t m = (first + i) % team->member_count;
        ok = team->members[m].node->role == FOG_HIDDEN ||
             gather_column(&gathering, &team->members[m], training->tables[m], error);
    }
    buffer_free(&gathering.records);
    if (!ok || !rows_usable(rows, gathering.unusable, gathering.rows, pool, error))
        return false;
    run->rows = rows->count;
    run->rows_left_out = gathering.rows - rows->count;
    return true;
}

bool central_train(Network *network, const Topology *topology, TrainingRun *run,
                   const CentralTraining *training, Error *error) {
    *network = (Network){topology};
    Pool pool = {};
    size_t count = topology->node_count;
    Team team = {topology, POOL_NEW(&pool, Member, count, error), count, &IN_MEMORY,
                 (void *)training};
    Rows rows;
    bool ok = team.members && place(team.members, topology, error) &&
              gather(&rows, run, &team, &pool, error) && team_train(&team, rows, run->job, error);
    for (size_t n = 0; team.members && n < count; n++)
        network->states[n] = team.members[n].state;
    pool_free(&pool);
    return ok;
}
