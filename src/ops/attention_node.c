/* ONNX's Attention, with its cache of past keys and values, and RotaryEmbedding. */
#include "ops/attention.h"
#include "ops/running.h"

enum { Q, K, V, MASK, PAST_KEYS, PAST_VALUES, KEY_COUNTS };
enum { Y, PRESENT_KEYS, PRESENT_VALUES, SHOWN_SCORES };

/* As batch x heads x positions x features, from that or from batch x positions x all features. */
static bool read_heads(Shape *shape, const Layer *layer, size_t input, const char *attribute,
                       Error *error) {
    const Tensor *tensor = layer->inputs[input];
    const int64_t *dims = tensor->shape.dims;
    int64_t heads = node_int(layer->node, attribute, 0);
    if (!expect_rank(tensor, 3, 4, error))
        return false;
    if (tensor->shape.rank == 3 && (heads < 1 || heads > dims[2] || dims[2] % heads))
        return INVALID(error, "'%s' does not divide the shape %s", attribute,
                       shape_text(&tensor->shape).text);
    *shape = tensor->shape.rank == 4 ? tensor->shape
                                     : (Shape){4, {dims[0], heads, dims[1], dims[2] / heads}};
    return true;
}

static Heads heads_of(const Tensor *tensor, size_t heads) {
    const int64_t *dims = tensor->shape.dims;
    size_t batch = shape_span(&tensor->shape, 1, tensor->shape.rank);
    return tensor->shape.rank == 4
               ? (Heads){tensor->data, batch, (size_t)(dims[2] * dims[3]), (size_t)dims[3], 1}
               : (Heads){tensor->data, batch, (size_t)dims[2] / heads, (size_t)dims[2], 1};
}

static bool infer_cache(Layer *layer, size_t input, Shape shape, size_t past, Error *error) {
    Shape expected = shape;
    expected.dims[2] = (int64_t)past;
    shape.dims[2] += (int64_t)past;
    layer->outputs[input] = (Tensor){declared_type(layer->inputs[input]), shape};
    const Tensor *cache = layer_input(layer, input - K + PAST_KEYS);
    return (cache || past == 0 || INVALID(error, "has past keys but no past values")) &&
           expect_shape(cache, &expected, "cache", error) && shape_check(&shape, error);
}

static bool check_mask(Attention *a, const Tensor *mask, Error *error) {
    if (!mask)
        return true;
    if (mask->type != CLEAVE_BOOL && mask->type != CLEAVE_FLOAT32)
        return UNSUPPORTED(error, "does not run on a mask of %s", type_name(mask->type));
    Shape covered = a->scores;
    if (mask->shape.rank > 0)
        a->masked_keys = MIN((size_t)mask->shape.dims[mask->shape.rank - 1], a->keys);
    covered.dims[3] = (int64_t)a->masked_keys;
    return expect_broadcast(&mask->shape, &covered, "mask", error);
}

static int64_t window_size(const Node *node, const char *name) {
    return CLAMP(node_int(node, name, -1), -1, 2 * MAX_ELEMENTS);
}

static bool infer_attention(Layer *layer, Error *error) {
    const Node *node = layer->node;
    const Tensor *past = layer_input(layer, PAST_KEYS);
    Shape q, k, v;
    if (!expect_type_of(layer, Q, 1 << K | 1 << V | 1 << PAST_KEYS | 1 << PAST_VALUES, error) ||
        !read_heads(&q, layer, Q, "q_num_heads", error) ||
        !read_heads(&k, layer, K, "kv_num_heads", error) ||
        !read_heads(&v, layer, V, "kv_num_heads", error) ||
        (past && !expect_rank(past, 4, 4, error)))
        return false;
    if (k.dims[0] != q.dims[0] || k.dims[3] != q.dims[3] || k.dims[1] < 1 ||
        q.dims[1] % k.dims[1] || q.dims[1] < 1 || memcmp(k.dims, v.dims, 3 * sizeof *k.dims) != 0)
        return INVALID(error, "its queries %s, keys %s and values %s do not fit each other",
                       shape_text(&q).text, shape_text(&k).text, shape_text(&v).text);
    size_t past_keys = past ? (size_t)past->shape.dims[2] : 0, keys = past_keys + (size_t)k.dims[2];
    Attention *a = layer->state;
    *a = (Attention){
        {4, {q.dims[0], q.dims[1], q.dims[2], (int64_t)keys}},
        (size_t)q.dims[1],
        (size_t)(q.dims[1] / k.dims[1]),
        (size_t)q.dims[2],
        keys,
        (size_t)q.dims[3],
        (size_t)v.dims[3],
        .scale = node_float(node, "scale", 1 / sqrtf((float)q.dims[3])),
        .cap = node_float(node, "softcap", 0),
        .most_before = window_size(node, "left_window_size"),
        .most_after = node_int(node, "is_causal", 0) ? 0 : window_size(node, "right_window_size"),
        .masked_keys = keys,
        .past_keys = past_keys,
        .guards = true,
        .shown_stage =
            (ScoreStage)CLAMP(node_int(node, "qk_matmul_output_mode", 0), 0, SHOW_WEIGHTS)};
    attention_count_work(layer);
    ElementType type = declared_type(layer->inputs[Q]);
    layer->outputs[SHOWN_SCORES] = (Tensor){type, a->scores};
    layer->outputs[Y] =
        (Tensor){type, layer->inputs[Q]->shape.rank == 4
                           ? (Shape){4, {q.dims[0], q.dims[1], q.dims[2], v.dims[3]}}
                           : (Shape){3, {q.dims[0], q.dims[2], q.dims[1] * v.dims[3]}}};
    return shape_check(&a->scores, error) && infer_cache(layer, K, k, past_keys, error) &&
           infer_cache(layer, V, v, past_keys, error) &&
           check_mask(a, layer_input(layer, MASK), error) &&
           expect_indices(layer_input(layer, KEY_COUNTS), error) &&
           expect_count(layer_input(layer, KEY_COUNTS), (size_t)q.dims[0], "counts of keys", error);
}

static void prepare_attention(Layer *layer) {
    attention_prepare(layer);
    if (((const Attention *)layer->state)->past_keys > 0)
        layer->shared_floats = shape_count(&layer->outputs[PRESENT_KEYS].shape) +
                               shape_count(&layer->outputs[PRESENT_VALUES].shape);
}

/* Joins the past to the new keys or values, if there is a past or someone wants the result. */
static Heads join_cache(const Run *run, size_t input, float *spare) {
    const Attention *a = run->layer->state;
    Tensor fresh = run_input(run, input), present = run_output(run, input);
    const float *past = run_input(run, input - K + PAST_KEYS).data;
    size_t heads = a->heads / a->heads_per_key, depth = (size_t)present.shape.dims[3];
    Heads from = heads_of(&fresh, heads);
    if (!present.data && a->past_keys == 0)
        return from;
    float *to = present.data = present.data ? present.data : spare;
    for (size_t head = 0; depth > 0 && head < shape_span(&present.shape, 0, 2); head++)
        for (size_t key = 0; key < a->keys; key++, to += depth)
            memcpy(to,
                   key < a->past_keys
                       ? past + (head * a->past_keys + key) * depth
                       : from.data + head / heads * from.batch + head % heads * from.head +
                             (key - a->past_keys) * from.position,
                   depth * sizeof(float));
    return heads_of(&present, heads);
}

static bool run_attention(const Run *run, Error *) {
    Attention a = *(const Attention *)run->layer->state;
    Tensor q = run_input(run, Q), y = run_output(run, Y);
    size_t key_floats = a.past_keys ? shape_count(&run->layer->outputs[PRESENT_KEYS].shape) : 0;
    a.q = heads_of(&q, a.heads);
    a.k = join_cache(run, K, run->shared_scratch);
    a.v = join_cache(run, V, run->shared_scratch + key_floats);
    a.output = heads_of(&y, a.heads);
    a.mask = run_input(run, MASK);
    a.key_counts = run_input(run, KEY_COUNTS);
    a.shown = run_output(run, SHOWN_SCORES).data;
    attention_run(run, &a);
    return true;
}

enum { X, COSINES, SINES, POSITIONS };

typedef struct {
    Shape heads;
    size_t pairs; /* of features that turn together */
} Rotation;

static bool infer_rotary_embedding(Layer *layer, Error *error) {
    Rotation *rotation = layer->state;
    const Tensor *positions = layer_input(layer, POSITIONS), *cosines = layer->inputs[COSINES];
    const int64_t *dims = rotation->heads.dims;
    if (!read_heads(&rotation->heads, layer, X, "num_heads", error))
        return false;
    int64_t turned = node_int(layer->node, "rotary_embedding_dim", 0);
    if (turned < 0 || turned > dims[3])
        return INVALID(error, "'rotary_embedding_dim' is past the size of a head");
    int64_t pairs = (turned ? turned : dims[3]) / 2;
    rotation->pairs = (size_t)pairs;
    Shape table = positions ? (Shape){2, {cosines->shape.dims[0], pairs}}
                            : (Shape){3, {dims[0], dims[2], pairs}};
    return expect_type_of(layer, X, 1 << COSINES | 1 << SINES, error) &&
           expect_indices(positions, error) &&
           expect_shape(positions, &(Shape){2, {dims[0], dims[2]}}, "positions", error) &&
           expect_shape(cosines, &table, "cosines", error) &&
           expect_shape(layer->inputs[SINES], &table, "sines", error) &&
           set_output_shape(layer, &layer->inputs[X]->shape);
}

static bool run_rotary_embedding(const Run *run, Error *error) {
    const Rotation *rotation = run->layer->state;
    const int64_t *dims = rotation->heads.dims;
    Tensor y = run_output(run, 0), positions = run_input(run, POSITIONS);
    size_t heads = (size_t)dims[1], length = (size_t)dims[2], pairs = rotation->pairs;
    Heads strides = heads_of(&y, heads);
    bool interleaves = node_int(run->layer->node, "interleaved", 0);
    size_t step = interleaves ? 2 : 1, apart = interleaves ? 1 : pairs;
    memcpy(y.data, run->inputs[X], tensor_bytes(&y));
    for (size_t token = 0, row; token < (size_t)dims[0] * length; token++) {
        row = token;
        if (positions.data && !read_index(&row, tensor_integer(&positions, token),
                                          run->layer->inputs[COSINES]->shape.dims[0], error))
            return false;
        const float *c = (const float *)run->inputs[COSINES] + row * pairs,
                    *s = (const float *)run->inputs[SINES] + row * pairs;
        for (size_t head = 0; head < heads; head++) {
            float *x = (float *)y.data + token / length * strides.batch + head * strides.head +
                       token % length * strides.position;
            for (size_t i = 0; i < pairs; i++, x += step) {
                float first = x[0], second = x[apart];
                x[0] = c[i] * first - s[i] * second;
                x[apart] = s[i] * first + c[i] * second;
            }
        }
    }
    return true;
}

const Operator op_attention = {.required_inputs = 3,
                               .optional_inputs = 4,
                               .state_size = sizeof(Attention),
                               .sets_types = true,
                               .infer = infer_attention,
                               .prepare = prepare_attention,
                               .run = run_attention};
const Operator op_rotary_embedding = {.required_inputs = 3,
                                      .optional_inputs = 1,
                                      .state_size = sizeof(Rotation),
                                      .infer = infer_rotary_embedding,
                                      .run = run_rotary_embedding};
