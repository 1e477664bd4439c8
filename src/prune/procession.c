#include "prune/procession.h"

#include <stdlib.h>

struct Traveller {
    bool has_started;
    size_t position, count;
    Tensor *tensors; /* those that are live, in order; each owns its data */
};

static bool is_live(const Trail *trail, size_t value, size_t position) {
    return trail->made_at[value] <= position && position <= trail->read_until[value];
}

static void trace_lives(const Trail *trail) {
    const Model *model = trail->subject->dense;
    const Part *network = &trail->subject->network;
    for (size_t v = 0; v < model->graph.value_count; v++)
        trail->made_at[v] = id_list_index(network->inputs, (int)v) == NONE ? SIZE_MAX : 0;
    for (size_t at = 0; at < network->nodes.count; at++) {
        const Node *node = &model->graph.nodes[network->nodes.ids[at]];
        trail->position_of[network->nodes.ids[at]] = at;
        for (size_t i = 0; i < node->inputs.count; i++)
            if (node->inputs.ids[i] != NONE)
                trail->read_until[node->inputs.ids[i]] = at;
        for (size_t i = 0; i < node->outputs.count; i++)
            if (node->outputs.ids[i] != NONE && !model->is_fixed[node->outputs.ids[i]])
                trail->made_at[node->outputs.ids[i]] = at + 1;
    }
    for (size_t i = 0; i < network->outputs.count; i++)
        trail->read_until[network->outputs.ids[i]] = network->nodes.count;
}

bool trail_start(Trail *trail, Subject *subject, Feed *feed, Error *error) {
    const Graph *graph = &subject->dense->graph;
    Pool *pool = &subject->pool;
    size_t end = subject->network.nodes.count;
    *trail = (Trail){subject,
                     feed,
                     POOL_NEW(pool, size_t, graph->value_count, error),
                     POOL_NEW(pool, size_t, graph->value_count, error),
                     POOL_NEW(pool, size_t, graph->node_count, error),
                     part_count_uses(&subject->network, graph, pool, error),
                     POOL_NEW(pool, size_t, end + 2, error)};
    if (!trail->made_at || !trail->read_until || !trail->position_of || !trail->uses ||
        !trail->bytes_ahead)
        return false;
    trace_lives(trail);
    for (size_t v = 0; v < graph->value_count; v++)
        for (size_t at = trail->made_at[v]; at <= trail->read_until[v]; at++)
            trail->bytes_ahead[at] += tensor_bytes(&subject->shapes[v]);
    for (size_t at = end; at-- > 0;)
        trail->bytes_ahead[at] = MAX(trail->bytes_ahead[at], trail->bytes_ahead[at + 1]);
    return true;
}

bool procession_start(Procession *procession, const Trail *trail, Model *model, size_t capacity,
                      Error *error) {
    size_t values = model->graph.value_count;
    *procession = (Procession){trail, model, .capacity = capacity};
    return (procession->travellers = POOL_NEW(&procession->pool, Traveller, capacity, error)) &&
           (procession->values = POOL_NEW(&procession->pool, Tensor, values, error)) &&
           id_list_create(&procession->live, values, &procession->pool, error) &&
           id_list_create(&procession->last_live, values, &procession->pool, error);
}

static void traveller_free(Traveller *traveller) {
    for (size_t i = 0; i < traveller->count; i++)
        free(traveller->tensors[i].data);
    free(traveller->tensors);
}

void procession_pause(Procession *procession) {
    runner_free(procession->from_last);
    runner_free(procession->from_start);
    procession->from_last = procession->from_start = nullptr;
}

void procession_free(Procession *procession) {
    procession_pause(procession);
    for (size_t i = 0; procession->travellers && i < procession->capacity; i++)
        traveller_free(&procession->travellers[i]);
    pool_free(&procession->pool);
}

/* A runner for the live tensors that were made after `position`. */
static Runner *create_runner(Procession *procession, IdList inputs, size_t position, Error *error) {
    IdList outputs;
    if (!id_list_create(&outputs, procession->live.count, &procession->pool, error))
        return nullptr;
    for (size_t i = 0; i < procession->live.count; i++)
        if (procession->trail->made_at[procession->live.ids[i]] > position)
            id_list_tally(&outputs, procession->live.ids[i]);
    return runner_create(procession->model, procession->trail->subject->workers, inputs, outputs,
                         error);
}

bool procession_aim(Procession *procession, size_t position, Error *error) {
    procession_pause(procession);
    IdList spare = {procession->last_live.ids};
    procession->last_live = procession->live;
    procession->last_position = procession->position;
    procession->live = spare;
    procession->position = position;
    for (size_t v = 0; v < procession->model->graph.value_count; v++)
        if (is_live(procession->trail, v, position))
            id_list_tally(&procession->live, (int)v);
    return (procession->from_start =
                create_runner(procession, procession->model->graph.inputs, 0, error)) &&
           (procession->last_live.count == 0 ||
            (procession->from_last = create_runner(procession, procession->last_live,
                                                   procession->last_position, error)));
}

/* A tensor that was live before moves on without a copy. */
static bool pack_up(const Procession *procession, Traveller *next, Traveller *last, Error *error) {
    *next = (Traveller){true, procession->position};
    if (!(next->tensors = memory_aligned((procession->live.count + 1) * sizeof(Tensor), error)))
        return false;
    for (size_t i = 0; i < procession->live.count; i++) {
        Tensor *value = &procession->values[procession->live.ids[i]];
        int before = last ? id_list_index(procession->last_live, procession->live.ids[i]) : NONE;
        void *data = before == NONE ? memory_aligned(tensor_bytes(value) + 1, error)
                                    : last->tensors[before].data;
        if (!data)
            return false;
        if (before == NONE)
            memcpy(data, value->data, tensor_bytes(value));
        else
            last->tensors[before].data = nullptr;
        value->data = data;
        next->tensors[next->count++] = *value;
    }
    return true;
}

bool procession_take(Procession *procession, size_t example, Error *error) {
    Traveller *traveller = &procession->travellers[example], next = {};
    Feed *feed = procession->trail->feed;
    bool goes_on = traveller->has_started && traveller->position == procession->last_position;
    IdList known = goes_on ? procession->last_live : procession->model->graph.inputs;
    if (!goes_on && !feed_load_fitting(feed, example, error))
        return false;
    for (size_t i = 0; i < known.count; i++)
        procession->values[known.ids[i]] =
            goes_on ? traveller->tensors[i] : feed->values[known.ids[i]];
    bool ok = runner_run(goes_on ? procession->from_last : procession->from_start,
                         procession->values, &(Meter){}, error) &&
              pack_up(procession, &next, goes_on ? traveller : nullptr, error);
    traveller_free(traveller);
    *traveller = next;
    return ok;
}
