#include "device/calibrate_cuts.h"

#include "engine/program.h"
#include "graph/cut_size.h"

/* In multiples of the input's elements. Past it, even 4 bits each cost more than the pixels do. */
enum { LARGEST_CUT = 2 };

static bool add_step_results(IdList *cuts, const Program *program, Pool *pool, Error *error) {
    const Analysis *analysis = &program->analysis;
    const Graph *graph = analysis->graph;
    const Part *part = analysis->part;
    const int *host_of = program->schedule.host_of;
    const size_t *crossing = cut_sizes(part, graph, analysis->tensors, pool, error);
    int *last_in_step = POOL_NEW(pool, int, graph->node_count, error);
    if (!crossing || !last_in_step)
        return false;
    for (size_t i = 0; i < part->nodes.count; i++)
        if (host_of[part->nodes.ids[i]] != NONE)
            last_in_step[host_of[part->nodes.ids[i]]] = part->nodes.ids[i];
    size_t input_elements = shape_count(&analysis->tensors[part->inputs.ids[0]].shape);
    for (size_t i = 0; i < part->nodes.count; i++) {
        int n = part->nodes.ids[i], id = graph->nodes[n].outputs.ids[0];
        if (host_of[n] == NONE || last_in_step[host_of[n]] != n || analysis->layers[n].is_view)
            continue;
        const Tensor *tensor = &analysis->tensors[id];
        if (tensor->type == CLEAVE_FLOAT32 && crossing[n] > 0 &&
            crossing[n] == tensor_bytes(tensor) &&
            shape_count(&tensor->shape) <= LARGEST_CUT * input_elements)
            cuts->ids[cuts->count++] = id;
    }
    return true;
}

bool calibrate_find_cuts(IdList *cuts, const Model *model, const Tensor *values, bool is_image,
                         Pool *pool, Error *error) {
    const Graph *graph = &model->graph;
    Part network;
    if (!part_trace(&network, graph, graph->inputs, graph->outputs, pool, error) ||
        !id_list_create(cuts, network.nodes.count + 1, pool, error))
        return false;
    int input = graph->inputs.ids[0];
    cuts->ids[cuts->count++] =
        is_image ? graph->nodes[graph->values[input].producer].inputs.ids[0] : input;
    Program *program =
        program_plan(model, &network, values, machine_describe(model->kernels, nullptr), error);
    bool ok = program && add_step_results(cuts, program, pool, error);
    program_free(program);
    return ok;
}
