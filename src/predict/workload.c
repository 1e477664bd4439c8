#include "predict/workload.h"

#include <stdio.h>
#include <stdlib.h>

#include "graph/onnx_read.h"

/* A feature map. Its id is NONE once building has failed. */
typedef struct {
    int id;
    int64_t channels, side;
} Map;

typedef struct {
    Graph graph;
    Error *error;
    bool failed;
    unsigned short random[3];
    double macs_left, bytes_left;
    /* The network's style. */
    double sparsity;
    bool prunes_blocks, prunes_windows, excites;
    const char *activation;
} Builder;

static int64_t between(Builder *b, int64_t low, int64_t high) {
    return low + nrand48(b->random) % (high - low + 1);
}
static bool chance(Builder *b, double share) { return erand48(b->random) < share; }

static int new_value(Builder *b) {
    char name[24];
    snprintf(name, sizeof name, "t%zu", b->graph.value_count);
    int id = b->failed ? NONE : graph_value(&b->graph, name, b->error);
    b->failed = id == NONE;
    return id;
}

/* Scaled so that activations neither overflow nor become denormal. */
static int add_weight(Builder *b, Shape shape, double sparsity) {
    int id = new_value(b);
    size_t count = shape_count(&shape), depth = count / (size_t)shape.dims[0];
    float *data = b->failed ? nullptr : memory_aligned(count * sizeof *data, b->error);
    if ((b->failed = !data))
        return NONE;
    float scale = 3.4F / (float)UINT32_MAX / sqrtf((float)depth * (float)(1 - sparsity));
    uint32_t salt = (uint32_t)nrand48(b->random), threshold = (uint32_t)(sparsity * UINT32_MAX);
    for (size_t row = 0; row < (size_t)shape.dims[0]; row++)
        for (size_t k = 0; k < depth; k++) {
            uint32_t hash =
                ((uint32_t)((b->prunes_blocks ? row / 4 : row) * depth + k) + salt) * 0x9E3779B1;
            hash = (hash ^ hash >> 15) * 0x85EBCA6B;
            hash = (hash ^ hash >> 13) * 0xC2B2AE35;
            data[row * depth + k] = hash < threshold ? 0
                                    : shape.rank == 1
                                        ? 0.5F
                                        : scale * (float)(int32_t)(hash * 0x2C1B3C6D | 1);
        }
    b->graph.values[id].is_weight = true;
    b->graph.values[id].tensor = (Tensor){CLEAVE_FLOAT32, shape, data};
    b->bytes_left -= (double)(count * sizeof *data);
    return id;
}

static Attribute integers(Builder *b, const char *name, int64_t value, size_t count) {
    const int64_t values[] = {value, value, value, value};
    const int64_t *copy = pool_copy(&b->graph.pool, values, sizeof values, b->error);
    b->failed |= !copy;
    return (Attribute){name, count == 1 ? ATTRIBUTE_INT : ATTRIBUTE_INTS, count, .ints = copy};
}

static Map add_node(Builder *b, Map like, const char *type, IdList inputs,
                    const Attribute *attributes, size_t count) {
    Pool *pool = &b->graph.pool;
    Node node = {"", type, "",
                 .attributes = pool_copy(pool, attributes, count * sizeof *attributes, b->error),
                 .attribute_count = count};
    like.id = new_value(b);
    b->failed = b->failed || !node.attributes ||
                !id_list_copy(&node.inputs, inputs, pool, b->error) ||
                !id_list_copy(&node.outputs, (IdList){&like.id, 1}, pool, b->error) ||
                !graph_add_node(&b->graph, &node, b->error);
    return like;
}

static Map unary(Builder *b, const char *type, Map x) {
    return add_node(b, x, type, (IdList){&x.id, 1}, nullptr, 0);
}

static Map binary(Builder *b, const char *type, Map x, Map y) {
    return add_node(b, x, type, (IdList){(int[]){x.id, y.id}, 2}, nullptr, 0);
}

static Map activate(Builder *b, Map x) {
    Map y = unary(b, b->activation, x);
    return text_equal(b->activation, "Sigmoid") ? binary(b, "Mul", x, y) : y;
}

static Map convolve(Builder *b, Map x, int64_t channels, int64_t size, int64_t stride,
                    int64_t groups) {
    int64_t pad =
        x.side > 2 * size && groups == 1 && x.channels == 3 && chance(b, 0.2) ? 0 : size / 2;
    Map y = {NONE, channels, (x.side + 2 * pad - size) / stride + 1};
    Shape shape = {4, {channels, x.channels / groups, size, size}};
    bool is_pruned = groups == 1 && x.channels > 3 && (size == 1 || b->prunes_windows);
    int inputs[] = {x.id, NONE, NONE};
    inputs[1] = add_weight(b, shape, is_pruned ? b->sparsity : 0);
    inputs[2] = add_weight(b, (Shape){1, {channels}}, 0);
    const Attribute attributes[] = {integers(b, "strides", stride, 2), integers(b, "pads", pad, 4),
                                    integers(b, "group", groups, 1)};
    b->macs_left -= (double)shape_count(&shape) * (double)(y.side * y.side);
    return add_node(b, y, "Conv", (IdList){inputs, 3}, attributes, COUNT_OF(attributes));
}

static Map layer(Builder *b, Map x, int64_t channels, int64_t size, int64_t stride) {
    return activate(b, convolve(b, x, channels, size, stride, 1));
}

static Map pool(Builder *b, Map x, int64_t stride) {
    int64_t size = stride == 1 ? 3 : between(b, 2, 3), pad = size / 3;
    if (x.side < 2)
        return x;
    const Attribute attributes[] = {integers(b, "kernel_shape", size, 2),
                                    integers(b, "strides", stride, 2), integers(b, "pads", pad, 4)};
    return add_node(b, (Map){NONE, x.channels, (x.side + 2 * pad - size) / stride + 1},
                    size == 2 && chance(b, 0.4) ? "AveragePool" : "MaxPool", (IdList){&x.id, 1},
                    attributes, 3);
}

static Map join(Builder *b, Map x, Map y) {
    Attribute axis = integers(b, "axis", 1, 1);
    return add_node(b, (Map){NONE, x.channels + y.channels, x.side}, "Concat",
                    (IdList){(int[]){x.id, y.id}, 2}, &axis, 1);
}

static Map average(Builder *b, Map x) {
    return unary(b, "GlobalAveragePool", (Map){x.id, x.channels, 1});
}
static int64_t in_eights(double channels) { return MAX(llround(channels / 8), 1) * 8; }

static Map plain_block(Builder *b, Map x, int64_t width, int64_t stride) {
    return layer(b, stride > 1 ? pool(b, x, stride) : x, width, chance(b, 0.1) ? 5 : 3, 1);
}

static Map add_skip(Builder *b, Map x, Map y, int64_t stride) {
    return binary(
        b, "Add", y,
        stride == 1 && x.channels == y.channels ? x : convolve(b, x, y.channels, 1, stride, 1));
}

static Map basic_block(Builder *b, Map x, int64_t width, int64_t stride) {
    return activate(
        b, add_skip(b, x, convolve(b, layer(b, x, width, 3, stride), width, 3, 1, 1), stride));
}

static Map bottleneck_block(Builder *b, Map x, int64_t width, int64_t stride) {
    int64_t groups = b->excites ? width / (width % 32 || chance(b, 0.5) ? 8 : 32) : 1;
    Map y = activate(b, convolve(b, layer(b, x, width, 1, 1), width, 3, stride, groups));
    return activate(
        b, add_skip(b, x, convolve(b, y, b->excites ? width : 4 * width, 1, 1, 1), stride));
}

static Map inverted_block(Builder *b, Map x, int64_t width, int64_t stride) {
    int64_t wide = in_eights((double)(x.channels * between(b, 2, 7))),
            narrow = in_eights((double)width / 3);
    Map y = chance(b, 0.1) ? x : layer(b, x, MIN(wide, 2048), 1, 1);
    y = activate(b, convolve(b, y, y.channels, chance(b, 0.35) ? 5 : 3, stride, y.channels));
    if (b->excites) {
        Map gate = layer(b, average(b, y), MAX(y.channels / (chance(b, 0.5) ? 4 : 24), 4), 1, 1);
        y = binary(b, "Mul", y, unary(b, "HardSigmoid", convolve(b, gate, y.channels, 1, 1, 1)));
    }
    y = convolve(b, y, narrow, 1, 1, 1);
    return stride == 1 && x.channels == narrow ? binary(b, "Add", y, x) : y;
}

static Map branching_block(Builder *b, Map x, int64_t width, int64_t stride) {
    x = stride > 1 ? pool(b, x, stride) : x;
    Map squeezed = layer(b, x, in_eights((double)width / (double)between(b, 1, 6)), 1, 1);
    Map side =
        layer(b, chance(b, 0.4) ? pool(b, x, 1) : squeezed, in_eights((double)width / 2), 1, 1);
    return join(b, side, layer(b, squeezed, in_eights((double)width * 0.75), 3, 1));
}

static Map growing_block(Builder *b, Map x, int64_t width, int64_t stride) {
    x = stride > 1 ? pool(b, convolve(b, x, width, 1, 1, 1), stride) : x;
    for (int64_t i = between(b, 2, 5); i > 0; i--) {
        int statistic = add_weight(b, (Shape){1, {x.channels}}, 0);
        Map y = add_node(b, x, "BatchNormalization",
                         (IdList){(int[]){x.id, statistic, statistic, statistic, statistic}, 5},
                         nullptr, 0);
        x = join(b, x, convolve(b, layer(b, activate(b, y), 128, 1, 1), 32, 3, 1, 1));
    }
    return x;
}

static Map classify(Builder *b, Map x) {
    bool is_wide = chance(b, 0.25) && x.side <= 8;
    x = is_wide ? x : average(b, chance(b, 0.5) ? layer(b, x, 64 * between(b, 8, 24), 1, 1) : x);
    x = unary(b, "Flatten", (Map){x.id, x.channels * x.side * x.side, 1});
    for (int layers = is_wide ? 2 : 1; layers > 0; layers--) {
        double affordable = fmax(b->bytes_left, 4e6) / sizeof(float) / (double)x.channels;
        int64_t outputs = (int64_t)fmin(layers > 1       ? 4096
                                        : chance(b, 0.7) ? 1000
                                                         : (double)between(b, 2, 200),
                                        affordable + 1);
        Attribute transposes = integers(b, "transB", 1, 1);
        int weight = add_weight(b, (Shape){2, {outputs, x.channels}}, is_wide ? b->sparsity : 0);
        x = add_node(b, (Map){NONE, outputs, 1}, "Gemm", (IdList){(int[]){x.id, weight}, 2},
                     &transposes, 1);
    }
    return chance(b, 0.3) ? unary(b, "Softmax", x) : x;
}

static Map build(Builder *b, Map x) {
    static Map (*const BLOCKS[])(Builder *, Map, int64_t, int64_t) = {
        plain_block,    basic_block,    bottleneck_block, bottleneck_block, inverted_block,
        inverted_block, inverted_block, branching_block,  growing_block};
    static const char *const ACTIVATIONS[] = {"Relu", "Relu",      "Relu",
                                              "Relu", "HardSwish", "Sigmoid"};
    Map (*block)(Builder *, Map, int64_t, int64_t) = BLOCKS[between(b, 0, COUNT_OF(BLOCKS) - 1)];
    b->activation = ACTIVATIONS[between(b, 0, COUNT_OF(ACTIVATIONS) - 1)];
    b->sparsity = chance(b, 0.6) ? 0 : 0.65 + 0.3 * erand48(b->random);
    b->prunes_blocks = chance(b, 0.25);
    b->prunes_windows = block != inverted_block;
    b->excites = chance(b, block == inverted_block ? 0.5 : 0.3);
    int64_t width = chance(b, 0.6) ? 32 * between(b, 1, 3) : 8 * between(b, 2, 12);
    int64_t stem = block == inverted_block ? 3 : 2 * between(b, 1, 3) + 1;
    x = layer(b, x, block == inverted_block ? 8 * between(b, 2, 5) : width, stem,
              block == plain_block && stem == 3 ? 1 : 2);
    for (int stage = 0; x.side >= 10 && b->macs_left > 0 && b->bytes_left > 0; stage++) {
        bool stays = stage == 0 && (block == inverted_block || block == plain_block);
        for (int64_t i = 0, count = between(b, 1, stays ? 1 : 4);
             i < count && b->macs_left > 0 && b->bytes_left > 0; i++)
            x = block(b, x, width, i == 0 && !stays ? 2 : 1);
        width = MIN(block == inverted_block ? width * 3 / 2 : 2 * width, 768);
    }
    return classify(b, x);
}

Model *workload_create(uint64_t seed, double most_macs, double most_weight_bytes, Error *error) {
    seed = (seed + 1) * 0x9E3779B97F4A7C15;
    Builder b = {{.opset = NEWEST_OPSET},
                 error,
                 .random = {(unsigned short)(seed >> 16), (unsigned short)(seed >> 32),
                            (unsigned short)(seed >> 48)},
                 .macs_left = most_macs,
                 .bytes_left = most_weight_bytes};
    Map input = {new_value(&b), 3, 16 * between(&b, 4, 22)};
    Map output = build(&b, input);
    Graph *graph = &b.graph;
    if (b.failed || !id_list_copy(&graph->inputs, (IdList){&input.id, 1}, &graph->pool, error) ||
        !id_list_copy(&graph->outputs, (IdList){&output.id, 1}, &graph->pool, error)) {
        graph_free(graph);
        return nullptr;
    }
    graph->values[input.id].tensor = (Tensor){CLEAVE_FLOAT32, {4, {1, 3, input.side, input.side}}};
    return model_adopt(graph, error);
}
