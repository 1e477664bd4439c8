#include "prune/refit.h"

#include "graph/number.h"
#include "prune/moments.h"

/* More samples for each of a row's weights add little, once they come from enough examples. */
enum { SAMPLES_PER_UNKNOWN = 100, FEWEST_EXAMPLES = 256 };

typedef struct {
    Refitter *refitter;
    Procession dense, sparse; /* a survey has only the first */
    size_t examples;
    LayerMoments moments;
    Buffer target, bias;
} Pass;

static void pass_free(Pass *pass) {
    procession_free(&pass->dense);
    procession_free(&pass->sparse);
    moments_free(&pass->moments);
    buffer_free(&pass->target);
    buffer_free(&pass->bias);
}

static size_t examples_at(const Pass *pass, size_t position) {
    size_t bytes = pass->refitter->trail.bytes_ahead[position] * (pass->sparse.model ? 2 : 1);
    return CLAMP(pass->refitter->memory / MAX(bytes, 1), 1, pass->examples);
}

/* If the layer's output is only added to a tensor that is already there, that tensor; or NONE. */
static int find_shortcut(const Pass *pass, const Prunable *layer) {
    const Trail *trail = &pass->refitter->trail;
    const Subject *subject = trail->subject;
    const Graph *graph = &subject->dense->graph;
    int output = graph->nodes[layer->node].outputs.ids[0];
    if (trail->read_until[output] >= subject->network.nodes.count || trail->uses[output] != 1)
        return NONE;
    const Node *reader = &graph->nodes[subject->network.nodes.ids[trail->read_until[output]]];
    if (!text_equal(reader->type, "Add"))
        return NONE;
    int other = reader->inputs.ids[reader->inputs.ids[0] == output];
    return trail->made_at[other] <= trail->position_of[layer->node] ? other : NONE;
}

/* The sum is what later layers read, so the layer also takes on the shortcut's error. */
static bool find_target(Pass *pass, int output, int shortcut, Tensor *target, Error *error) {
    *target = pass->dense.values[output];
    if (shortcut == NONE || target->type != CLEAVE_FLOAT32)
        return true;
    const Tensor *right = &pass->dense.values[shortcut], *given = &pass->sparse.values[shortcut];
    if (!shape_equal(&right->shape, &target->shape) || !shape_equal(&given->shape, &target->shape))
        return true;
    if (!buffer_resize(&pass->target, tensor_bytes(target), error))
        return false;
    float *sum = (float *)pass->target.data;
    for (size_t i = 0, count = shape_count(&target->shape); i < count; i++)
        sum[i] = ((const float *)target->data)[i] + ((const float *)right->data)[i] -
                 ((const float *)given->data)[i];
    target->data = sum;
    return true;
}

static bool add_example(Pass *pass, const Prunable *layer, int shortcut, Error *error) {
    const Node *node = &pass->dense.model->graph.nodes[layer->node];
    int input = node->inputs.ids[0], output = node->outputs.ids[0];
    if (!pass->moments.has_targets)
        return moments_add(&pass->moments, &pass->dense.values[input], nullptr, error);
    const Tensor *given = &pass->sparse.values[input];
    Tensor target;
    return find_target(pass, output, shortcut, &target, error) &&
           moments_add(&pass->moments, given, &target, error);
}

static bool gather(Pass *pass, const Prunable *layer, Error *error) {
    Refitter *refitter = pass->refitter;
    bool has_targets = pass->sparse.model && !layer->keeps_function;
    size_t position = refitter->trail.position_of[layer->node];
    size_t enough = SAMPLES_PER_UNKNOWN * matrix_depth(layer->shape);
    int shortcut = has_targets ? find_shortcut(pass, layer) : NONE;
    moments_free(&pass->moments);
    bool ok = moments_start(&pass->moments, &refitter->algebra, &pass->dense.model->graph, layer,
                            has_targets, error) &&
              procession_aim(&pass->dense, position + has_targets, error) &&
              (!has_targets || procession_aim(&pass->sparse, position, error));
    for (size_t e = 0; ok && e < examples_at(pass, position); e++)
        ok = procession_take(&pass->dense, e, error) &&
             (!has_targets || procession_take(&pass->sparse, e, error)) &&
             ((e >= FEWEST_EXAMPLES && pass->moments.samples >= enough) ||
              add_example(pass, layer, shortcut, error));
    procession_pause(&pass->sparse);
    return ok;
}

static Regression regression_of(Pass *pass, WeightMatrix weights, size_t group, const float *bias) {
    const Prunable *layer = pass->moments.layer;
    weights.rows /= layer->groups;
    weights.data += group * matrix_count(weights);
    size_t row = group * weights.rows;
    return (Regression){&pass->refitter->algebra, weights,
                        moments_finish(&pass->moments, group, bias ? bias + row : nullptr)};
}

/* The mean of the layer's outputs is kept: that of the targets, or else that of the dense weights
 * whose means were added to the bias before. */
static void shift_bias(const LayerMoments *moments, size_t group, WeightMatrix weights, double sign,
                       float *bias) {
    size_t depth = matrix_depth(weights);
    for (size_t row = 0; row < weights.rows; row++) {
        double mean = 0;
        for (size_t k = 0; k < depth; k++)
            mean += weights.data[row * depth + k] * moments->sums[group * moments->height + k];
        bias[group * weights.rows + row] += (float)(sign * mean / (double)moments->samples);
    }
}

static bool read_bias(Pass *pass, const Prunable *layer, Tensor *bias, Error *error) {
    *bias = (Tensor){CLEAVE_FLOAT32, {1, {(int64_t)layer->shape.rows}}};
    if (layer->bias == NONE)
        return true;
    if (!buffer_resize(&pass->bias, tensor_bytes(bias), error))
        return false;
    bias->data = pass->bias.data;
    tensor_convert(bias, &pass->dense.model->graph.values[layer->bias].tensor);
    return true;
}

/* Solves each group with the moments that were gathered, and gives the sparse model the result. */
static bool solve_layer(Pass *pass, size_t l, Dose dose, const Survey *survey, Error *error) {
    Subject *subject = pass->refitter->subject;
    const Prunable *layer = &subject->layers[l];
    const LayerMoments *moments = &pass->moments;
    WeightMatrix weights;
    Tensor bias;
    if (!subject_read(subject, subject->dense, layer, &weights, error) ||
        !read_bias(pass, layer, &bias, error))
        return false;
    for (size_t group = 0; group < layer->groups; group++) {
        Regression regression = regression_of(pass, weights, group, bias.data);
        size_t rows = regression.weights.rows;
        float *own_bias = layer->owns_bias ? bias.data : nullptr;
        if (own_bias && !moments->has_targets)
            shift_bias(moments, group, regression.weights, 1, own_bias);
        for (size_t row = 0; own_bias && moments->has_targets && row < rows; row++)
            own_bias[group * rows + row] =
                (float)moments_mean(moments, group, moments->depth + row);
        if (!(survey ? solver_survey(regression, &survey->grid, survey_errors(survey, l), error)
                     : solver_prune(regression, dose.pattern, dose.sparsity, error)))
            return FAIL_IN(error, "%s", subject_layer_text(subject, layer).text);
        if (own_bias)
            shift_bias(moments, group, regression.weights, -1, own_bias);
    }
    if (layer->owns_bias)
        tensor_convert(&subject->sparse->graph.values[layer->bias].tensor, &bias);
    subject_write(subject, layer, weights);
    return true;
}

static bool has_samples(const Pass *pass) {
    return pass->moments.samples + pass->moments.waiting > 0;
}

bool refit_layers(Refitter *refitter, const Dose *doses, size_t examples, Error *error) {
    Subject *subject = refitter->subject;
    Pass pass = {refitter, .examples = examples};
    subject_reset(subject);
    bool ok = procession_start(&pass.dense, &refitter->trail, subject->dense, examples, error) &&
              procession_start(&pass.sparse, &refitter->trail, subject->sparse, examples, error);
    bool has_changed = false;
    for (size_t l = 0; ok && l < subject->layer_count; l++) {
        const Prunable *layer = &subject->layers[l];
        pace_tell(refitter->pace, "refitting layers", (double)l / (double)subject->layer_count);
        /* A layer that stays dense still makes up for those before it. */
        has_changed |= doses[l].sparsity > 0;
        if (layer->keeps_function ? doses[l].sparsity == 0 : !has_changed)
            continue;
        ok = !layer->can_refit || gather(&pass, layer, error);
        ok = ok && (layer->can_refit && has_samples(&pass)
                        ? solve_layer(&pass, l, doses[l], nullptr, error)
                        : subject_mask_layer(subject, layer, doses[l], error));
    }
    pass_free(&pass);
    return ok;
}

/* The error is then the share of the weights' squares that is lost. */
static bool survey_magnitudes(Subject *subject, const Prunable *layer, const SurveyGrid *grid,
                              double *errors, Error *error) {
    for (size_t p = 0; p < grid->pattern_count; p++) {
        WeightMatrix weights;
        if (!subject_read(subject, subject->dense, layer, &weights, error))
            return false;
        double whole = matrix_squares(weights);
        for (size_t s = 0; s < grid->sparsity_count; s++) {
            if (!mask_smallest(&weights, 1, grid->patterns[p], grid->sparsities[s],
                               &subject->scores, error))
                return false;
            *errors++ = whole > 0 ? 1 - matrix_squares(weights) / whole : 0;
        }
    }
    return subject_mask_layer(subject, layer,
                              (Dose){grid->sparsities[grid->kept_level], *grid->patterns}, error);
}

/* A trial that takes hardly a weight would say nothing of what the layer matters. */
static Survey survey_of_layer(Survey survey, const Prunable *layer) {
    constexpr double MOST_KEPT = 0.7;
    SurveyGrid *grid = &survey.grid;
    while (grid->kept_level + 1 < grid->sparsity_count &&
           1 - grid->sparsities[grid->kept_level] > MOST_KEPT * (1 - layer->first_sparsity))
        grid->kept_level++;
    return survey;
}

bool refit_survey(Refitter *refitter, const Survey *whole, size_t examples, Error *error) {
    Subject *subject = refitter->subject;
    Pass pass = {refitter, .examples = examples};
    subject_reset(subject);
    bool ok = procession_start(&pass.dense, &refitter->trail, subject->dense, examples, error);
    for (size_t l = 0; ok && l < subject->layer_count; l++) {
        const Prunable *layer = &subject->layers[l];
        pace_tell(refitter->pace, "weighing layers", (double)l / (double)subject->layer_count);
        Survey survey = survey_of_layer(*whole, layer);
        bool uses_data = examples > 0 && layer->can_refit;
        ok = !uses_data || gather(&pass, layer, error);
        ok = ok && (uses_data && has_samples(&pass)
                        ? solve_layer(&pass, l, (Dose){}, &survey, error)
                        : survey_magnitudes(subject, layer, &survey.grid, survey_errors(&survey, l),
                                            error));
        ok = ok && (!survey.probe || survey.probe(survey.state, l, survey.grid.kept_level, error));
        subject_reset_layer(subject, layer);
    }
    pass_free(&pass);
    return ok;
}

static bool keep_means(LayerMoments *moments, Prunable *layer, Pool *pool, Error *error) {
    size_t count = layer->groups * moments->depth;
    if (!(layer->input_means = POOL_NEW(pool, float, count, error)))
        return false;
    moments_finish(moments, 0, nullptr);
    for (size_t i = 0; i < count; i++)
        layer->input_means[i] =
            (float)moments_mean(moments, i / moments->depth, i % moments->depth);
    return true;
}

bool refit_find_means(Refitter *refitter, size_t examples, Error *error) {
    Subject *subject = refitter->subject;
    Pass pass = {refitter, .examples = examples};
    bool ok = procession_start(&pass.dense, &refitter->trail, subject->dense, examples, error);
    for (Prunable *layer = subject->layers; ok && layer < subject->layers + subject->layer_count;
         layer++)
        if (layer->can_refit && layer->owns_bias && !layer->input_means)
            ok = gather(&pass, layer, error) &&
                 (!has_samples(&pass) || keep_means(&pass.moments, layer, &subject->pool, error));
    pass_free(&pass);
    return ok;
}
