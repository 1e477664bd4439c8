/* A layer's weights as a matrix: a row for each output channel, however the file stores them. */
#pragma once

#include "ops/running.h"

/* Bytes of weights that arrive from memory in a cycle. A model's weights outgrow the caches. */
#define MEMORY_BYTES_PER_CYCLE 6.0

typedef struct {
    const Layer *layer; /* for its epilogue */
    const float *data;
    size_t outputs, channels, positions; /* a channel's positions are next to each other */
    size_t output_stride, channel_stride;
    float factor;
    const float *bias; /* or null */
    size_t bias_step;
    float bias_factor;
} Weights;

static inline size_t weights_depth(const Weights *weights) {
    return weights->channels * weights->positions;
}

static inline const float *weights_at(const Weights *weights, size_t output, size_t channel) {
    return weights->data + output * weights->output_stride + channel * weights->channel_stride;
}

static inline float weights_scale(const Weights *weights, size_t output) {
    return weights->factor * epilogue_scale(weights->layer, output);
}

static inline float weights_bias(const Weights *weights, size_t output) {
    float bias =
        weights->bias ? weights->bias_factor * weights->bias[output * weights->bias_step] : 0;
    return epilogue_bias(weights->layer, output, bias);
}
