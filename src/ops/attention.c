#include "ops/attention.h"

#include "ops/panels.h"

enum { BLOCK_QUERIES = 24 };

static size_t head_count(const Attention *a) {
    return shape_span(&a->scores, 0, a->scores.rank - 2);
}

/* An odd number of cache lines keeps the rows out of each other's sets. */
static size_t score_stride(const Attention *a) {
    return plane_stride(MAX(a->keys, 2), LAYOUT_PLANES);
}

void attention_count_work(Layer *layer) {
    const Attention *a = layer->state;
    double scores = (double)head_count(a) * (double)a->queries * (double)a->keys;
    layer->macs = scores * (double)(a->depth + a->value_depth);
    layer->window_reads = 30 * scores;
}

void attention_prepare(Layer *layer) {
    const Attention *a = layer->state;
    const Kernels *kernels = layer->machine->kernels;
    layer->choice.kernel = "attention";
    layer->thread_floats = BLOCK_QUERIES * score_stride(a) +
                           panels_floats(kernels, a->depth, a->keys) +
                           panels_floats(kernels, a->keys, a->value_depth);
}

static Range visible_keys(const Attention *a, size_t batch, size_t query) {
    int64_t end = (int64_t)a->masked_keys, begin = 0, position = (int64_t)(a->past_keys + query);
    if (a->key_counts.data) {
        int64_t count = CLAMP(tensor_integer(&a->key_counts, batch), 0, (int64_t)a->keys);
        end = MIN(end, count);
        position = count - (int64_t)a->queries + (int64_t)query;
    }
    if (a->most_after >= 0)
        end = CLAMP(position + a->most_after + 1, 0, end);
    if (a->most_before >= 0)
        begin = CLAMP(position - a->most_before, 0, end);
    return (Range){(size_t)begin, (size_t)end};
}

static void show(const Attention *a, ScoreStage stage, size_t row, const float *scores,
                 float factor) {
    for (size_t k = 0; a->shown && a->shown_stage == stage && k < a->keys; k++)
        a->shown[row * a->keys + k] = factor * scores[k];
}

static void fill_outside(float *scores, size_t keys, Range visible, float value) {
    for (size_t k = 0; k < visible.begin; k++)
        scores[k] = value;
    for (size_t k = visible.end; k < keys; k++)
        scores[k] = value;
}

static void scale_floats(const Kernels *kernels, float *floats, float factor, size_t count) {
    kernels->arithmetic(ARITHMETIC_MUL, (Operand){floats, 1}, (Operand){&factor, 0}, NO_CLAMP,
                        floats, count);
}

/* Returns the factor that the scores still lack. */
static float apply_mask(const Kernels *kernels, const Attention *a, size_t row, float *scores,
                        float factor) {
    static const float ONE = 1;
    Shape rows = a->scores, mask_rows = a->mask.shape;
    size_t width = mask_rows.rank ? (size_t)mask_rows.dims[--mask_rows.rank] : 1;
    rows.rank--;
    size_t first = broadcast_index(&mask_rows, &rows, row) * width;
    if (a->mask.type == CLEAVE_FLOAT32) {
        kernels->standardize(scores, 0, factor, (Operand){&ONE, 0},
                             (Operand){(const float *)a->mask.data + first, width > 1}, scores,
                             a->masked_keys);
        return 1;
    }
    const uint8_t *takes_part = (const uint8_t *)a->mask.data + first;
    for (size_t k = 0; k < a->masked_keys; k++)
        scores[k] = takes_part[width > 1 ? k : 0] ? scores[k] : -INFINITY;
    return factor;
}

/* Turns one query's products into weights, and returns what makes those add up to one. */
static float weigh(const Kernels *kernels, const Attention *a, size_t head, size_t query,
                   float *scores) {
    size_t row = head * a->queries + query;
    float factor = a->scale;
    show(a, SHOW_PRODUCTS, row, scores, factor);
    if (a->cap > 0 || !(factor > 0)) {
        scale_floats(kernels, scores, a->cap > 0 ? factor / a->cap : factor, a->keys);
        kernels->activate((Activation){.kind = a->cap > 0 ? ACTIVATION_TANH : ACTIVATION_NONE},
                          scores, scores, a->keys);
        factor = a->cap > 0 ? a->cap : 1;
    }
    show(a, SHOW_CAPPED, row, scores, factor);
    if (a->mask.data)
        factor = apply_mask(kernels, a, row, scores, factor);
    Range visible = visible_keys(a, head / a->heads, query);
    if (a->shown)
        fill_outside(scores, a->keys, visible, -INFINITY);
    show(a, SHOW_MASKED, row, scores, factor);
    float sum = kernels->exponentiate(scores + visible.begin, factor, scores + visible.begin,
                                      range_size(visible));
    bool is_dropped = a->guards && !(sum > 0);
    fill_outside(scores, a->keys, is_dropped ? (Range){0, 0} : visible, 0);
    show(a, SHOW_WEIGHTS, row, scores, is_dropped ? 0 : 1 / sum);
    return is_dropped ? 0 : 1 / sum;
}

static const float *head_of(const Attention *a, const Heads *heads, size_t head, size_t sharing) {
    return heads->data + head / a->heads * heads->batch + head % a->heads / sharing * heads->head;
}

static void attend_blocks(const Run *run, Range blocks, float *scratch) {
    const Kernels *kernels = run->layer->machine->kernels;
    const Attention *a = run->job;
    size_t stride = score_stride(a), each = divide_up(a->queries, BLOCK_QUERIES);
    float *keys = scratch + BLOCK_QUERIES * stride,
          *values = keys + panels_floats(kernels, a->depth, a->keys);
    for (size_t block = blocks.begin; block < blocks.end; block++) {
        size_t head = block / each;
        Range queries = even_share(a->queries, each, block % each);
        if (block == blocks.begin || block % (each * a->heads_per_key) == 0) {
            panels_pack(
                kernels,
                (Matrix){head_of(a, &a->k, head, a->heads_per_key), a->k.feature, a->k.position},
                a->depth, a->keys, keys);
            panels_pack(kernels,
                        (Matrix){head_of(a, &a->v, head, a->heads_per_key), a->v.position, 1},
                        a->keys, a->value_depth, values);
        }
        size_t count = range_size(queries);
        float *output =
                  (float *)head_of(a, &a->output, head, 1) + queries.begin * a->output.position,
              factors[BLOCK_QUERIES];
        panels_multiply(kernels,
                        &(PanelProduct){head_of(a, &a->q, head, 1) + queries.begin * a->q.position,
                                        count, a->q.position, keys, a->depth, a->keys, scratch,
                                        stride});
        for (size_t i = 0; i < count; i++)
            factors[i] = weigh(kernels, a, head, queries.begin + i, scratch + i * stride);
        panels_multiply(kernels, &(PanelProduct){scratch, count, stride, values, a->keys,
                                                 a->value_depth, output, a->output.position});
        for (size_t i = 0; i < count; i++)
            scale_floats(kernels, output + i * a->output.position, factors[i], a->value_depth);
    }
}

void attention_run(const Run *run, const Attention *a) {
    Run attending = *run;
    attending.job = a;
    run_in_parallel(&attending, attend_blocks, head_count(a) * divide_up(a->queries, BLOCK_QUERIES),
                    a->keys * (a->depth + a->value_depth + 16));
}

static size_t size_from_end(const Tensor *tensor, int place) {
    return (size_t)tensor->shape.dims[tensor->shape.rank - place];
}

/* The pattern has checked the shapes. Each matrix of the stack counts as a batch of one head. */
static bool infer_joined(Layer *layer, Error *) {
    const Tensor *q = layer->inputs[0], *v = layer->inputs[2];
    Attention *a = layer->state;
    *a = (Attention){q->shape,
                     1,
                     1,
                     size_from_end(q, 2),
                     size_from_end(v, 2),
                     size_from_end(q, 1),
                     size_from_end(v, 1),
                     .scale = node_float(layer->node, "scale", 1),
                     .most_before = -1,
                     .most_after = -1,
                     .masked_keys = size_from_end(v, 2),
                     .guards = node_int(layer->node, "guards", 0)};
    Shape shape = q->shape;
    a->scores.dims[shape.rank - 1] = (int64_t)a->keys;
    shape.dims[shape.rank - 1] = (int64_t)a->value_depth;
    attention_count_work(layer);
    return set_output_shape(layer, &shape);
}

static bool run_joined(const Run *run, Error *) {
    Attention a = *(const Attention *)run->layer->state;
    a.q = (Heads){run->inputs[0], a.queries * a.depth, 0, a.depth, 1};
    a.k = (Heads){run->inputs[1], a.keys * a.depth, 0, 1, a.keys};
    a.v = (Heads){run->inputs[2], a.keys * a.value_depth, 0, a.value_depth, 1};
    a.output = (Heads){run->outputs[0], a.queries * a.value_depth, 0, a.value_depth, 1};
    a.mask = run_input(run, 3);
    attention_run(run, &a);
    return true;
}

const Operator op_joined_attention = {.required_inputs = 3,
                                      .optional_inputs = 1,
                                      .state_size = sizeof(Attention),
                                      .infer = infer_joined,
                                      .prepare = attention_prepare,
                                      .run = run_joined};
