/* What the operators' run functions share. */
#pragma once

#include "ops/operator.h"

#define NO_CLAMP ((Clamp){-INFINITY, INFINITY})

/* With the data of this run, which is null for one that is left out. */
Tensor run_input(const Run *run, size_t index);
Tensor run_output(const Run *run, size_t index);

/* Fills a tensor with its first element, twice as much each time. */
void tensor_repeat_first(const Tensor *tensor);

typedef void RangeTask(const Run *run, Range items, float *scratch);

/* Divides `count` items among the threads, unless they are too little work to be worth it. */
void run_in_parallel(const Run *run, RangeTask *task, size_t count, size_t cycles_each);

/* Kernels clamp as they store. Other activations follow, while the results are in the cache. */
Clamp epilogue_clamp(const Layer *layer);
void epilogue_activate(const Layer *layer, float *results, size_t rows, size_t columns,
                       size_t stride);

/* A weight or bias of output channel `channel`, with the fused scale and shift. */
static inline float epilogue_scale(const Layer *layer, size_t channel) {
    return layer->epilogue.scale ? layer->epilogue.scale[channel] : 1;
}

static inline float epilogue_bias(const Layer *layer, size_t channel, float bias) {
    const Epilogue *epilogue = &layer->epilogue;
    return epilogue->scale ? bias * epilogue->scale[channel] + epilogue->shift[channel] : bias;
}

/* For operators that take the same time in any layout. */
double cost_of_nothing(const Layer *layer, Layout layout);
