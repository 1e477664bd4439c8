#include "train/train.h"

#include "base/random.h"

/* An endless stream of examples. A batch may span two epochs, so that every batch is full. */
typedef struct {
    const Examples *examples;
    size_t batch, next;
    size_t *order;
    Random random;
} Batches;

static void take_batch(Batches *batches, const Backprop *backprop, float *targets) {
    const Examples *examples = batches->examples;
    size_t input_size = backprop->input.count / batches->batch;
    size_t target_size = backprop->output.count / batches->batch;
    for (size_t row = 0; row < batches->batch; row++) {
        if (batches->next == 0)
            random_order(&batches->random, batches->order, examples->count);
        size_t example = batches->order[batches->next++];
        if (batches->next == examples->count)
            batches->next = 0;
        memcpy(backprop->input.values + row * input_size, examples->inputs + example * input_size,
               input_size * sizeof(float));
        memcpy(targets + row * target_size, examples->targets + example * target_size,
               target_size * sizeof(float));
    }
}

static bool descend(Backprop *backprop, Batches *batches, const Training *training, Pool *pool,
                    Error *error) {
    if (backprop->output.count % batches->batch != 0)
        return INVALID(error, "the output does not have a row for each example");
    size_t count = batches->examples->count;
    float *targets = POOL_NEW(pool, float, backprop->output.count, error);
    Optimizer optimizer;
    if (!targets || !(batches->order = POOL_NEW(pool, size_t, count, error)) ||
        !optimizer_start(&optimizer, training->optimizer, backprop->parameters,
                         backprop->parameter_count, pool, error))
        return false;
    size_t steps = divide_up(training->epochs * count, batches->batch);
    for (size_t step = 0; step < steps; step++) {
        take_batch(batches, backprop, targets);
        if (!backprop_forward(backprop, error))
            return false;
        if (!isfinite(training->loss(backprop->output, targets)))
            return INVALID(error, "training diverged at step %zu of %zu", step + 1, steps);
        if (!backprop_backward(backprop, error))
            return false;
        double share = (1 + cos(M_PI * (double)step / (double)steps)) / 2;
        optimizer_step(&optimizer, training->rate * (float)share);
    }
    return true;
}

bool train_graph(Graph *graph, const Examples *examples, const Training *training, Workers *workers,
                 Error *error) {
    Batches batches = {examples, MIN(training->batch, examples->count), .random = {training->seed}};
    if (batches.batch == 0)
        return INVALID(error, "training needs at least one example in a batch");
    Pool pool = {};
    Backprop *backprop = backprop_create(graph, batches.batch, workers, error);
    bool ok = backprop && descend(backprop, &batches, training, &pool, error);
    backprop_free(backprop);
    pool_free(&pool);
    return ok;
}
