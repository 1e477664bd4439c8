/* The training engine as a library for bench/training.py, which is not a public interface. */
#include <stdlib.h>

#include "graph/onnx_read.h"
#include "train/loss.h"
#include "train/optimizer.h"

#define EXPORT [[gnu::visibility("default")]]

typedef struct {
    Graph graph;
    Workers *workers;
    Backprop *backprop;
    Optimizer optimizer;
    size_t batch;
} Trainer;

static Error error;

EXPORT const char *trainer_error(void);
EXPORT Trainer *trainer_create(const char *path, size_t batch, int threads, bool updates_statistics,
                               OptimizerKind kind, float momentum, float weight_decay);
EXPORT void trainer_free(Trainer *trainer);
/* The input, the output, the parameters, and then the statistics. Null past the last. */
EXPORT const char *trainer_variable(const Trainer *trainer, size_t index, Variable *variable);
/* Cross-entropy if there are labels, plus distillation if there are logits. NaN on failure. */
EXPORT double trainer_step(Trainer *trainer, const int *labels, const float *teacher_logits,
                           float temperature, float rate);

const char *trainer_error(void) { return error.message; }

static bool start(Trainer *trainer, int threads, bool updates_statistics,
                  OptimizerSettings settings) {
    Graph *graph = &trainer->graph;
    int input = id_list_at(graph->inputs, 0);
    if (input == NONE)
        return INVALID(&error, "the model has no input");
    BackpropSetup setup = {trainer->batch, input, graph->values[input].tensor.shape, graph->outputs,
                           updates_statistics};
    if (!(trainer->workers = workers_create(threads, &error)) ||
        !(trainer->backprop = backprop_create_part(graph, &setup, trainer->workers, &error)) ||
        !optimizer_start(&trainer->optimizer, settings, trainer->backprop->parameters,
                         trainer->backprop->parameter_count, &graph->pool, &error))
        return false;
    trainer->optimizer.workers = trainer->workers;
    return true;
}

Trainer *trainer_create(const char *path, size_t batch, int threads, bool updates_statistics,
                        OptimizerKind kind, float momentum, float weight_decay) {
    Trainer *trainer = calloc(1, sizeof *trainer);
    if (!trainer)
        return nullptr;
    trainer->batch = batch;
    if (onnx_read(&trainer->graph, path, &error) &&
        start(trainer, threads, updates_statistics,
              (OptimizerSettings){kind, momentum, weight_decay}))
        return trainer;
    trainer_free(trainer);
    return nullptr;
}

void trainer_free(Trainer *trainer) {
    backprop_free(trainer->backprop);
    workers_free(trainer->workers);
    graph_free(&trainer->graph);
    free(trainer);
}

const char *trainer_variable(const Trainer *trainer, size_t index, Variable *variable) {
    const Backprop *backprop = trainer->backprop;
    size_t statistics = 2 + backprop->parameter_count;
    if (index >= statistics + backprop->statistic_count)
        return nullptr;
    *variable = index == 0           ? backprop->input
                : index == 1         ? backprop->output
                : index < statistics ? backprop->parameters[index - 2]
                                     : backprop->statistics[index - statistics];
    return variable->value == NONE ? "" : trainer->graph.values[variable->value].name;
}

double trainer_step(Trainer *trainer, const int *labels, const float *teacher_logits,
                    float temperature, float rate) {
    Backprop *backprop = trainer->backprop;
    if (!backprop_forward(backprop, &error))
        return NAN;
    double loss = labels ? loss_cross_entropy(backprop->output, trainer->batch, labels, 1) : 0;
    if (teacher_logits)
        loss += loss_distillation(backprop->output, trainer->batch, teacher_logits, temperature, 1);
    if (!backprop_backward(backprop, &error))
        return NAN;
    optimizer_step(&trainer->optimizer, rate);
    return loss;
}
