#include "device/course.h"

#include "predict/rehearsal.h"

/* What zstd leaves, until traffic shows better: of pixels or a tensor that is half zeros, and of
 * any other.
 */
static const double REDUNDANT_SHARE = 0.42, USUAL_SHARE = 0.85;

static const Graph *graph_of(const Course *course) { return &course->terms->model->graph; }

static bool list_layers(Course *course, int *layer_of, const bool *is_variable, Error *error) {
    const Graph *graph = graph_of(course);
    const Forecast *forecast = &course->forecasts[SIDE_DEVICE];
    PlanLayer *layers = POOL_NEW(&course->pool, PlanLayer, graph->node_count, error);
    /* What follows from the inputs without passing through weights. */
    bool *is_raw = POOL_NEW(&course->pool, bool, graph->value_count, error);
    if (!layers || !is_raw)
        return false;
    id_list_mark(course->whole.inputs, is_raw);
    for (size_t i = 0; i < course->whole.nodes.count; i++) {
        int n = course->whole.nodes.ids[i];
        const Node *node = &graph->nodes[n];
        if (!id_list_any(node->inputs, is_variable))
            continue;
        const Layer *layer = &forecast->program->analysis.layers[n];
        bool reads_raw = id_list_any(node->inputs, is_raw);
        /* One weight for each value only rescales it. */
        bool mixes = layer->op && layer->has_constant_weights &&
                     layer->macs > (double)shape_count(&layer->outputs->shape);
        if (reads_raw && !mixes && !operator_find(node)->reads_shapes_only)
            id_list_mark(node->outputs, is_raw);
        size_t bytes = forecast->weight_bytes[n];
        for (size_t k = 0; !forecast->weight_bytes[n] && k < node->inputs.count; k++)
            if (node->inputs.ids[k] != NONE && !is_variable[node->inputs.ids[k]])
                bytes += tensor_bytes(&forecast->tensors[node->inputs.ids[k]]);
        size_t index = course->problem.layer_count++;
        layers[index] =
            (PlanLayer){.weight_bytes = bytes,
                        .stays_on_device = reads_raw && course->terms->keeps_input_local};
        course->node_of[index] = n;
        layer_of[n] = (int)index;
    }
    course->problem.layers = layers;
    return true;
}

static size_t list_codings(Coding *codings, const Course *course, int value) {
    const Tensor *tensor = &course->forecasts[SIDE_DEVICE].tensors[value];
    const Calibration *calibration = &course->terms->calibration;
    size_t count = 0;
    codings[count++] = (Coding){CODEC_RAW};
    if (value != course->terms->model->image_file && codec_applies(CODEC_ZSTD, tensor))
        codings[count++] = (Coding){CODEC_ZSTD};
    for (size_t i = 0; i < calibration->count && count < CODEC_COUNT; i++) {
        const Allowance *allowed = &calibration->allowances[i];
        if (!text_equal(allowed->tensor, graph_of(course)->values[value].name))
            continue;
        Codec codec = codec_from_name(allowed->codec);
        if (codec != CODEC_COUNT && codec_is_lossy(codec) && codec_applies(codec, tensor))
            codings[count++] = (Coding){(int)codec, true, allowed->bytes};
    }
    return count;
}

static bool list_tensors(Course *course, const int *layer_of, const bool *is_variable,
                         Error *error) {
    const Graph *graph = graph_of(course);
    PlanTensor *tensors = POOL_NEW(&course->pool, PlanTensor, graph->value_count, error);
    IdList *readers = part_find_readers(&course->whole, graph, &course->pool, error);
    if (!tensors || !readers)
        return false;
    for (int v = 0; v < (int)graph->value_count; v++) {
        if (!is_variable[v])
            continue;
        for (size_t i = 0; i < readers[v].count; i++)
            readers[v].ids[i] = layer_of[readers[v].ids[i]];
        Coding codings[CODEC_COUNT];
        size_t count = list_codings(codings, course, v), index = course->problem.tensor_count++;
        bool is_input = id_list_index(course->whole.inputs, v) != NONE;
        tensors[index] =
            (PlanTensor){is_input ? NONE : layer_of[graph->values[v].producer],
                         readers[v],
                         id_list_index(course->whole.outputs, v) != NONE,
                         0,
                         pool_copy(&course->pool, codings, count * sizeof *codings, error),
                         count};
        course->value_of[index] = v;
        if (!tensors[index].codings)
            return false;
    }
    course->problem.tensors = tensors;
    return true;
}

bool course_create(Course *course, const Terms *terms, IdList inputs, const Tensor *values,
                   SystemState state, bool may_rehearse, Error *error) {
    const Model *model = terms->model;
    const Graph *graph = &model->graph;
    *course = (Course){.terms = terms, .problem.goal = terms->goal};
    Pool *pool = &course->pool;
    /* A server that is not known yet is taken to be this machine, idle. */
    const Profile *edge = terms->edge.cores ? &terms->edge : &terms->device;
    size_t edge_threads = terms->edge.cores ? terms->edge_threads : (size_t)state.cores;
    if (!part_trace(&course->whole, graph, inputs, graph->outputs, pool, error) ||
        !forecast_create(&course->forecasts[SIDE_DEVICE], model, &course->whole, values,
                         &terms->device, terms->device_threads, state, error) ||
        !forecast_create(&course->forecasts[SIDE_EDGE], model, &course->whole, values, edge,
                         edge_threads, system_idle(edge_threads), error))
        return false;
    /* A device that lacks the weights or the memory cannot run the model to find out. */
    if (may_rehearse && !model->assumed_censuses && terms->goal.device_memory == 0)
        forecasts_rehearse(course->forecasts, COUNT_OF(course->forecasts), values);
    const bool *is_variable = part_find_variables(&course->whole, graph, pool, error);
    int *layer_of = POOL_NEW(pool, int, graph->node_count, error);
    course->node_of = POOL_NEW(pool, int, graph->node_count, error);
    course->value_of = POOL_NEW(pool, int, graph->value_count, error);
    return is_variable && layer_of && course->node_of && course->value_of &&
           list_layers(course, layer_of, is_variable, error) &&
           list_tensors(course, layer_of, is_variable, error);
}

void course_free(Course *course) {
    forecast_free(&course->forecasts[SIDE_DEVICE]);
    forecast_free(&course->forecasts[SIDE_EDGE]);
    pool_free(&course->pool);
}

static Work node_work(const Course *course, int node, Side side) {
    double seconds = course->forecasts[side].seconds[node];
    return course->forecasts[side].program->analysis.layers[node].op ? (Work){0, seconds}
                                                                     : (Work){seconds, 0};
}

static double exact_share(const Course *course, const Conditions *conditions, int value) {
    if (conditions->exact_shares && conditions->exact_shares[value] > 0)
        return conditions->exact_shares[value];
    int writer = graph_of(course)->values[value].producer;
    const Layer *layer =
        writer == NONE ? nullptr : &course->forecasts[SIDE_DEVICE].program->analysis.layers[writer];
    bool is_rectified = layer && layer->epilogue.activation.kind == ACTIVATION_CLAMP &&
                        layer->epilogue.activation.a == 0 && layer->op->role == ROLE_ACTIVATION;
    return is_rectified || course->forecasts[SIDE_DEVICE].tensors[value].type == CLEAVE_UINT8
               ? REDUNDANT_SHARE
               : USUAL_SHARE;
}

static void set_codings(PlanTensor *tensor, const Course *course, const Conditions *conditions,
                        int value) {
    const Tensor *shape = &course->forecasts[SIDE_DEVICE].tensors[value];
    tensor->bytes = tensor_bytes(shape);
    for (Coding *coding = (Coding *)tensor->codings;
         coding < tensor->codings + tensor->coding_count; coding++) {
        Codec codec = (Codec)coding->codec;
        if (!coding->is_lossy)
            coding->bytes = (double)tensor->bytes *
                            (codec == CODEC_RAW ? 1 : exact_share(course, conditions, value));
        for (Side side = SIDE_DEVICE; side <= SIDE_EDGE; side++) {
            const Setting *setting = &course->forecasts[side].setting;
            double cycle =
                conditions->paces[side].image / setting->hertz / system_share(&setting->state, 1);
            coding->encode_seconds[side] = cycle * codec_encode_cycles(codec, shape);
            coding->decode_seconds[side] = cycle * codec_decode_cycles(codec, shape);
        }
    }
}

void course_set_conditions(Course *course, const Conditions *conditions) {
    Problem *problem = &course->problem;
    problem->link = conditions->link;
    for (size_t i = 0; i < problem->layer_count; i++)
        for (Side side = SIDE_DEVICE; side <= SIDE_EDGE; side++)
            ((PlanLayer *)problem->layers)[i].seconds[side] =
                work_seconds(node_work(course, course->node_of[i], side), conditions->paces[side]);

    for (size_t i = 0; i < problem->tensor_count; i++)
        set_codings((PlanTensor *)&problem->tensors[i], course, conditions, course->value_of[i]);
}

bool course_new_plan(Plan *plan, Course *course, Error *error) {
    *plan = (Plan){POOL_NEW(&course->pool, size_t, course->problem.layer_count, error), 1,
                   POOL_NEW(&course->pool, size_t, course->problem.tensor_count, error)};
    return plan->piece_of && plan->coding_of;
}

void course_copy_plan(Plan *to, const Plan *from, const Course *course) {
    memcpy(to->piece_of, from->piece_of, course->problem.layer_count * sizeof *to->piece_of);
    memcpy(to->coding_of, from->coding_of, course->problem.tensor_count * sizeof *to->coding_of);
    to->piece_count = from->piece_count;
    to->estimate = from->estimate;
}

bool course_pin(Plan *plan, const Course *course, const size_t *piece_of_node, Error *error) {
    for (size_t i = 0; i < course->problem.layer_count; i++)
        plan->piece_of[i] = piece_of_node[course->node_of[i]];
    return plan_complete(plan, &course->problem, error);
}

void course_spell_out(const Course *course, const Plan *plan, size_t *piece_of_node,
                      Codec *codec_of_value) {
    const Problem *problem = &course->problem;
    memset(piece_of_node, 0, graph_of(course)->node_count * sizeof *piece_of_node);
    for (size_t i = 0; i < problem->layer_count; i++)
        piece_of_node[course->node_of[i]] = plan->piece_of[i];
    for (size_t i = 0; i < problem->tensor_count; i++)
        codec_of_value[course->value_of[i]] =
            (Codec)problem->tensors[i].codings[plan->coding_of[i]].codec;
}

Work course_work(const Course *course, const Plan *plan, size_t piece, Side side) {
    Work total = {};
    for (size_t i = 0; i < course->problem.layer_count; i++) {
        Work work = piece == SIZE_MAX || plan->piece_of[i] == piece
                        ? node_work(course, course->node_of[i], side)
                        : (Work){};
        total = (Work){total.image + work.image, total.network + work.network};
    }
    return total;
}

static bool is_sent_up(const PlanTensor *tensor, const Plan *plan) {
    size_t made = tensor->writer == NONE ? 0 : plan->piece_of[tensor->writer];
    for (size_t i = 0; i < tensor->readers.count; i++)
        if (plan->piece_of[tensor->readers.ids[i]] % 2 == SIDE_EDGE &&
            plan->piece_of[tensor->readers.ids[i]] != made)
            return true;
    return false;
}

ShortText course_list_sent(const Course *course, const Plan *plan, bool as_codecs) {
    const Problem *problem = &course->problem;
    ShortText list = {""};
    for (size_t t = 0; t < problem->tensor_count; t++)
        if (is_sent_up(&problem->tensors[t], plan))
            text_append(
                list.text, sizeof list, "%s%s", *list.text ? "," : "",
                as_codecs ? codec_name((Codec)problem->tensors[t].codings[plan->coding_of[t]].codec)
                          : graph_of(course)->values[course->value_of[t]].name);
    return list;
}

ShortText course_plan_name(const Course *course, const Plan *plan) {
    bool uses_device = false;
    for (size_t i = 0; i < course->problem.layer_count; i++)
        uses_device |= plan->piece_of[i] % 2 == SIDE_DEVICE;
    if (plan->estimate.visits == 0)
        return (ShortText){"device"};
    return uses_device ? course_list_sent(course, plan, false) : (ShortText){"edge"};
}
