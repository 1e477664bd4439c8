/* The choice between pixels and planes, as a minimum cut: each layer pays its kernel's time in the
 * layout that it gets, and each tensor pays for being copied into another. So a sparse region
 * takes in the dense layers around it when that is cheaper than changing layout. */
#include "base/min_cut.h"
#include "engine/schedule.h"
#include "ops/reorder.h"

typedef struct {
    int writer; /* a step that has a layout, or NONE */
    bool is_read_plain;
    IdList readers; /* the steps that read it in a layout */
} Traffic;

static bool can_take_layout(const Step *step, const Traffic *traffic) {
    const Layer *layer = step->layer;
    if (layer->is_view || layer_is_empty(layer) || !layer->op->cost ||
        isinf(fmin(layer->op->cost(layer, LAYOUT_PIXELS), layer->op->cost(layer, LAYOUT_PLANES))))
        return false;
    /* A layer that runs on any layout has no reason to be the first to leave the plain one. */
    bool follows = false;
    for (size_t i = 0; i < step->inputs.count; i++)
        follows |= step->inputs.ids[i] != NONE && traffic[step->inputs.ids[i]].writer != NONE;
    return layer->op->needs_layout || follows;
}

static void trace_traffic(Traffic *traffic, const Schedule *schedule, const Tensor *tensors) {
    for (size_t s = 0; s < schedule->step_count; s++) {
        const Step *step = &schedule->steps[s];
        step->layer->layout = can_take_layout(step, traffic) ? LAYOUT_PIXELS : LAYOUT_PLAIN;
        for (size_t i = 0; i < step->inputs.count; i++) {
            int id = step->inputs.ids[i];
            if (id == NONE)
                continue;
            if (step_input_layout(step, i, &tensors[id]) == LAYOUT_PLAIN)
                traffic[id].is_read_plain = true;
            else
                id_list_tally(&traffic[id].readers, (int)s);
        }
        for (size_t i = 0; i < step->outputs.count; i++) {
            int id = step->outputs.ids[i];
            if (id != NONE && layer_output_layout(step->layer) != LAYOUT_PLAIN &&
                has_layouts(&tensors[id]))
                traffic[id].writer = (int)s;
        }
    }
    for (size_t i = 0; i < schedule->outputs.count; i++)
        traffic[schedule->outputs.ids[i]].is_read_plain = true;
}

static void add_copy_costs(MinCut *cut, const Traffic *traffic, const Tensor *tensor) {
    double pixels = reorder_cost(tensor, LAYOUT_PLAIN, LAYOUT_PIXELS);
    double planes = reorder_cost(tensor, LAYOUT_PLAIN, LAYOUT_PLANES);
    IdList readers = traffic->readers;
    if (traffic->writer == NONE) {
        for (size_t i = 0; i < readers.count; i++)
            min_cut_item_costs(cut, readers.ids[i], pixels / (double)readers.count,
                               planes / (double)readers.count);
        return;
    }
    if (traffic->is_read_plain)
        min_cut_item_costs(cut, traffic->writer, pixels, planes);
    double change = reorder_cost(tensor, LAYOUT_PIXELS, LAYOUT_PLANES);
    min_cut_transfer(cut, traffic->writer, readers.ids, readers.count, change, change);
}

static bool choose(const Schedule *schedule, const Analysis *analysis, Pool *pool, Error *error) {
    size_t value_count = schedule->value_count;
    Traffic *traffic = POOL_NEW(pool, Traffic, value_count, error);
    bool *on_planes = POOL_NEW(pool, bool, schedule->step_count, error);
    if (!traffic || !on_planes)
        return false;
    for (size_t v = 0; v < value_count; v++)
        traffic[v].writer = NONE;
    trace_traffic(traffic, schedule, analysis->held);
    for (size_t v = 0; v < value_count; v++)
        if (traffic[v].readers.count &&
            !id_list_create(&traffic[v].readers, traffic[v].readers.count, pool, error))
            return false;
    trace_traffic(traffic, schedule, analysis->held);

    MinCut cut = min_cut_start((int)schedule->step_count);
    for (size_t s = 0; s < schedule->step_count; s++) {
        const Layer *layer = schedule->steps[s].layer;
        if (layer->layout != LAYOUT_PLAIN)
            min_cut_item_costs(&cut, (int)s, layer->op->cost(layer, LAYOUT_PIXELS),
                               layer->op->cost(layer, LAYOUT_PLANES));
    }
    for (size_t v = 0; v < value_count; v++)
        if (has_layouts(&analysis->held[v]))
            add_copy_costs(&cut, &traffic[v], &analysis->held[v]);
    if (!min_cut_solve(&cut, on_planes, (int)schedule->step_count, error))
        return false;
    for (size_t s = 0; s < schedule->step_count; s++)
        if (on_planes[s] && schedule->steps[s].layer->layout != LAYOUT_PLAIN)
            schedule->steps[s].layer->layout = LAYOUT_PLANES;
    return true;
}

bool schedule_choose_layouts(const Schedule *schedule, const Analysis *analysis, Error *error) {
    Pool pool = {};
    bool ok = choose(schedule, analysis, &pool, error);
    pool_free(&pool);
    return ok;
}
