/* Gradients against finite differences, optimisers against steps worked by hand, and training. */
#include "unit.h"

#include "train/sequence.h"
#include "train/train.h"

static Error error;

static void assert_near(double actual, double expected, double tolerance) {
    if (!(fabs(actual - expected) <= tolerance))
        fail_msg("%.7g is not within %g of %.7g", actual, tolerance, expected);
}

static int add_weight(Graph *graph, Shape shape, Random *random) {
    int id = sequence_add_weight(graph, shape, 0.5, random, &error);
    assert_int_not_equal(id, NONE);
    return id;
}

static Graph dense_graph(size_t inputs, size_t outputs, Random *random) {
    Graph graph = {};
    assert_true(sequence_start(&graph, inputs, &error));
    assert_true(sequence_add_dense(&graph, inputs, outputs, random, &error));
    return graph;
}

static double loss_of(Backprop *backprop, const float *targets) {
    assert_true(backprop_forward(backprop, &error));
    return loss_squared_error(backprop->output, targets);
}

static void fill(float *values, size_t count, Random *random) {
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(4 * random_fraction(random) - 2);
}

/* Frees the graph. */
static void check_gradients(Graph *graph, size_t batch, size_t parameter_count, Random *random) {
    const float step = 0.002F;
    Backprop *backprop = backprop_create(graph, batch, nullptr, &error);
    assert_non_null(backprop);
    assert_int_equal(backprop->parameter_count, parameter_count);
    float *targets = POOL_NEW(&graph->pool, float, backprop->output.count, &error);
    fill(backprop->input.values, backprop->input.count, random);
    fill(targets, backprop->output.count, random);
    for (size_t p = 0; p < parameter_count; p++) {
        Variable parameter = backprop->parameters[p];
        loss_of(backprop, targets);
        assert_true(backprop_backward(backprop, &error));
        const float *gradients =
            pool_copy(&graph->pool, parameter.gradients, parameter.count * sizeof(float), &error);
        double misses = 0, norm = 0;
        for (size_t i = 0; i < parameter.count; i++) {
            float value = parameter.values[i];
            parameter.values[i] = value + step;
            double above = loss_of(backprop, targets);
            parameter.values[i] = value - step;
            double slope = (above - loss_of(backprop, targets)) / (2 * step);
            parameter.values[i] = value;
            misses = hypot(misses, gradients[i] - slope);
            norm = hypot(norm, slope);
        }
        assert_near(misses / norm, 0, 0.005);
    }
    backprop_free(backprop);
    graph_free(graph);
}

static void activations_match_finite_differences(void **) {
    const char *types[] = {"Relu", "Sigmoid", "LeakyRelu", "HardSigmoid", "HardSwish"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        Random random = {i};
        Graph graph = dense_graph(6, 5, &random);
        assert_true(sequence_add(&graph, types[i], (IdList){}, &error));
        assert_true(sequence_add_dense(&graph, 5, 3, &random, &error));
        check_gradients(&graph, 7, 4, &random);
    }
}

static void clip_passes_gradients_but_keeps_its_bounds(void **) {
    Random random = {1};
    Graph graph = dense_graph(4, 5, &random);
    int bounds[2];
    for (size_t i = 0; i < 2; i++) {
        bounds[i] = add_weight(&graph, (Shape){}, &random);
        *(float *)graph.values[bounds[i]].tensor.data = i ? 0.9F : -0.6F;
    }
    assert_true(sequence_add(&graph, "Clip", (IdList){bounds, 2}, &error));
    check_gradients(&graph, 6, 2, &random);
}

static void every_form_of_gemm_matches_finite_differences(void **) {
    enum { BATCH = 7, HIDDEN = 19, COLUMNS = 70 }; /* past a vector, and past a panel */
    for (unsigned form = 0; form < 20; form++) {
        Random random = {form};
        int64_t transposes_a = form & 1, transposes_b = form >> 1 & 1;
        int64_t rows = transposes_a ? HIDDEN : BATCH, depth = transposes_a ? BATCH : HIDDEN;
        Shape b = transposes_b ? (Shape){2, {COLUMNS, depth}} : (Shape){2, {depth, COLUMNS}};
        Shape cs[] = {{}, {1, {COLUMNS}}, {2, {rows, 1}}, {2, {rows, COLUMNS}}};
        Graph graph = dense_graph(3, HIDDEN, &random);
        int weights[] = {add_weight(&graph, b, &random), NONE};
        bool has_c = form / 4 < COUNT_OF(cs);
        if (has_c)
            weights[1] = add_weight(&graph, cs[form / 4], &random);
        assert_true(sequence_add(&graph, "Gemm", (IdList){weights, 1 + has_c}, &error));
        Attribute attributes[] = {{"transA", ATTRIBUTE_INT, 1, .ints = &transposes_a},
                                  {"transB", ATTRIBUTE_INT, 1, .ints = &transposes_b},
                                  {"alpha", ATTRIBUTE_FLOAT, 1, .floats = &(float){0.7F}},
                                  {"beta", ATTRIBUTE_FLOAT, 1, .floats = &(float){-1.5F}}};
        graph.nodes[1].attributes = attributes;
        graph.nodes[1].attribute_count = COUNT_OF(attributes);
        check_gradients(&graph, BATCH, 3 + has_c, &random);
    }
}

static void a_tensor_with_two_readers_gets_both_gradients(void **) {
    Random random = {2};
    Graph graph = dense_graph(4, 4, &random);
    int matrix_and_residual[] = {graph.nodes[0].inputs.ids[1], graph.outputs.ids[0]};
    assert_true(sequence_add(&graph, "Sigmoid", (IdList){}, &error));
    assert_true(sequence_add(&graph, "Gemm", (IdList){matrix_and_residual, 2}, &error));
    check_gradients(&graph, 5, 2, &random);
}

static void an_operator_without_a_gradient_is_named(void **) {
    Graph graph = dense_graph(2, 2, &(Random){});
    assert_true(sequence_add(&graph, "Floor", (IdList){}, &error));
    assert_null(backprop_create(&graph, 1, nullptr, &error));
    assert_non_null(strstr(error.message, "cannot train Floor"));
    graph_free(&graph);
}

/* From 1, with gradients of 2 and then -1, and a rate of 0.1. */
static float after_two_steps(OptimizerKind kind) {
    float value = 1, gradient = 2;
    Variable parameter = {&value, &gradient, 1};
    Pool pool = {};
    Optimizer optimizer;
    OptimizerSettings settings = {kind, .momentum = 0.9F, .weight_decay = 0.5F};
    assert_true(optimizer_start(&optimizer, settings, &parameter, 1, &pool, &error));
    optimizer_step(&optimizer, 0.1F);
    gradient = -1;
    optimizer_step(&optimizer, 0.1F);
    pool_free(&pool);
    return value;
}

static void optimisers_follow_their_definitions(void **) {
    assert_near(after_two_steps(OPTIMIZER_SGD), (0.95 - 0.2) * 0.95 - 0.1 * (1.8 - 1), 1e-6);
    double mean = (0.9 * 2 - 1) / 1.9, square = (0.999 * 4 + 1) / 1.999;
    assert_near(after_two_steps(OPTIMIZER_ADAMW), (0.95 - 0.1) * 0.95 - 0.1 * mean / sqrt(square),
                1e-5);
}

static void training_recovers_a_plane_or_reports_divergence(void **) {
    enum { COUNT = 50 };
    Random random = {3};
    float inputs[COUNT * 2], targets[COUNT];
    fill(inputs, COUNT_OF(inputs), &random);
    for (size_t i = 0; i < COUNT; i++)
        targets[i] = 2 * inputs[2 * i] - inputs[2 * i + 1] + 0.5F;
    Examples examples = {COUNT, inputs, targets};
    for (OptimizerKind kind = OPTIMIZER_SGD; kind <= OPTIMIZER_ADAMW; kind++) {
        Graph graph = dense_graph(2, 1, &random);
        Training training = {loss_squared_error, {kind, 0.9F}, 0.05F, .batch = 8, .epochs = 60};
        assert_true(train_graph(&graph, &examples, &training, nullptr, &error));
        const int *ids = graph.nodes[0].inputs.ids;
        const float *matrix = graph.values[ids[1]].tensor.data;
        assert_near(matrix[0], 2, 1e-3);
        assert_near(matrix[1], -1, 1e-3);
        assert_near(*(const float *)graph.values[ids[2]].tensor.data, 0.5, 1e-3);
        training.rate = 1e38F;
        assert_false(train_graph(&graph, &examples, &training, nullptr, &error));
        assert_non_null(strstr(error.message, "diverged"));
        graph_free(&graph);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(activations_match_finite_differences),
        cmocka_unit_test(clip_passes_gradients_but_keeps_its_bounds),
        cmocka_unit_test(every_form_of_gemm_matches_finite_differences),
        cmocka_unit_test(a_tensor_with_two_readers_gets_both_gradients),
        cmocka_unit_test(an_operator_without_a_gradient_is_named),
        cmocka_unit_test(optimisers_follow_their_definitions),
        cmocka_unit_test(training_recovers_a_plane_or_reports_divergence),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
