#include "prune/centring.h"

typedef struct {
    const Subject *subject;
    const Backprop *student;
    bool enters;
} Centring;

/* With several sums the compiler may use vectors. */
static float dot(const float *weights, size_t step, const float *means, size_t count) {
    enum { SUMS = 16 };
    float sums[SUMS] = {}, sum = 0;
    size_t k = 0;
    for (; step == 1 && k + SUMS <= count; k += SUMS)
        for (size_t i = 0; i < SUMS; i++)
            sums[i] += weights[k + i] * means[k + i];
    for (; k < count; k++)
        sum += weights[k * step] * means[k];
    for (size_t i = 0; i < SUMS; i++)
        sum += sums[i];
    return sum;
}

static void centre_layer(const void *job, size_t task, size_t) {
    const Centring *centring = job;
    const Prunable *layer = &centring->subject->layers[task];
    const Variable *weights = backprop_find_parameter(centring->student, layer->weight);
    const Variable *bias = backprop_find_parameter(centring->student, layer->bias);
    size_t rows = layer->shape.rows, depth = matrix_depth(layer->shape);
    size_t step = prunable_index(layer, 0, 1);
    for (size_t row = 0; layer->input_means && weights && bias && row < rows; row++) {
        const float *means = layer->input_means + row / (rows / layer->groups) * depth;
        size_t first = prunable_index(layer, row, 0);
        float part = dot(weights->values + first, step, means, depth), slope = bias->gradients[row];
        bias->values[row] += centring->enters ? part : -part;
        for (size_t k = 0; centring->enters && k < depth; k++)
            weights->gradients[first + k * step] -= slope * means[k];
    }
}

void centring_enter(const Subject *subject, const Backprop *student) {
    workers_run(subject->workers, centre_layer, &(Centring){subject, student, true},
                subject->layer_count);
}

void centring_leave(const Subject *subject, const Backprop *student) {
    workers_run(subject->workers, centre_layer, &(Centring){subject, student, false},
                subject->layer_count);
}
