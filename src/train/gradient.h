/* What an operator provides to be trained: one Gradient, and one row in gradient_table.c. */
#pragma once

#include "kernels/training.h"
#include "ops/operator.h"

/* The memory of a tensor in one layout. Views of it share it. */
typedef struct {
    float *values, *gradients;
    size_t count;
    int weight;         /* its id in the graph, or NONE */
    bool has_gradients; /* it is a parameter, or one affects it */
    bool is_kept;       /* the caller sees its gradients, so nothing else uses their memory */
    bool is_reached;    /* while planning backwards: a later step has given it gradients */
} Store;

/* Where gradients go. A tensor's last reader overwrites them, and the others add. */
typedef struct {
    float *data; /* Null if none are needed */
    bool adds;
} Sink;

/* What all steps share. Scratch lasts for one step's pass in one direction. */
typedef struct {
    Machine machine;
    Workers *workers;
    bool updates_statistics;
    float *shared_scratch, *thread_scratch;
    size_t shared_floats, thread_floats;
} Workspace;

typedef struct Gradient Gradient;

/* A layer, with the residual add and the clamp that follow it if it fuses them. */
typedef struct {
    const Gradient *gradient;
    Workspace *space;
    const Kernels *kernels;
    Layer *layer;
    Store **inputs; /* Null for one that is left out, or holds no floats */
    size_t input_count;
    Store *residual, *output;
    Clamp clamp;
    void *state; /* the gradient's own, zeroed */
    Run run;     /* if the engine computes the output */

    float *of_output; /* Null if the loss does not depend on it. A step may overwrite it. */
    Sink *of_inputs, of_residual;
} Step;

typedef enum {
    READS_PLAIN,
    READS_PIXELS, /* in its first input */
    READS_EITHER, /* whichever saves turning its inputs */
} Reading;

struct Gradient {
    unsigned inputs; /* bit i: input i gets gradients; the last bit stands for all after it */
    Reading reading;
    bool takes_constants; /* single numbers, and weights applied before any parameter, stay fixed */
    bool works_in_place;  /* the first input's gradients may overwrite the output's */
    /* Of FUSES_RESIDUAL and FUSES_ACTIVATION, which here means a clamp. With a residual,
     * backward leaves the gradients from before the clamp in of_output. */
    unsigned fuses;
    size_t state_size;

    /* Optional. Checks the layer, sets the state and reserves scratch. */
    bool (*prepare)(Step *step, Pool *pool, Error *error);
    /* Optional, in place of the engine's. */
    void (*forward)(const Step *step);
    /* It fills the sinks in their order, because two may be the same memory. */
    void (*backward)(const Step *step);
};

extern const Gradient gradient_of_activation, gradient_of_arithmetic, gradient_of_average_pool,
    gradient_of_batch_norm, gradient_of_concat, gradient_of_conv, gradient_of_depthwise,
    gradient_of_global_max_pool, gradient_of_layer_norm, gradient_of_max_pool, gradient_of_mean,
    gradient_of_product, gradient_of_softmax, gradient_of_transpose;

/* Not an operator's: it transposes each of a batch of matrices, which is how layouts change. */
extern const Gradient gradient_of_turn;
typedef struct {
    size_t batch, rows, columns;
} Turn;

/* Null if the layer cannot be trained through. */
const Gradient *gradient_find(const Layer *layer);

static inline bool gradient_reaches(const Gradient *gradient, size_t input) {
    return input_is_in(gradient->inputs, MIN(input, (size_t)INPUT_MASK_BITS - 1));
}

/* Null for an input that is left out. */
static inline float *step_input(const Step *step, size_t index) {
    return index < step->input_count && step->inputs[index] ? step->inputs[index]->values : nullptr;
}

static inline Sink step_sink(const Step *step, size_t index) {
    return index < step->input_count ? step->of_inputs[index] : (Sink){};
}

static inline bool step_clamps(const Step *step) {
    return step->clamp.low > -INFINITY || step->clamp.high < INFINITY;
}

void step_reserve(const Step *step, size_t shared_floats, size_t thread_floats);

/* Divides `count` items among the threads. Subnormal numbers count as zero meanwhile. */
typedef void StepTask(const Step *step, const void *job, Range items, float *scratch);
void step_in_parallel(const Step *step, StepTask *task, const void *job, size_t count,
                      size_t cycles_each);

/* Into how many shares a sum over `count` items is divided. Each share has its own total, so that
 * the result does not depend on which thread takes it. */
size_t step_share_count(const Step *step, size_t count, size_t cycles_each);

/* The two sums of a pass over all rows, for each channel. They lie in the shared scratch. */
typedef void ChannelSums(const ChannelJob *job, Range rows, float *sums);
void step_reserve_channel_sums(const Step *step, size_t channels);
const float *step_sum_channels(const Step *step, ChannelSums *pass, const ChannelJob *job);

/* Zeroes it unless it adds, for code that can only add. */
Sink sink_cleared(Sink sink, size_t count);

/* Gives it the sum of `parts` runs of `count` floats, if it needs gradients. */
void step_pour(const Step *step, Sink sink, const float *from, size_t count, size_t parts);

/* A shape with leading ones up to `rank`, and its axes in the order in which they lie. */
Shape shape_as_stored(const Shape *shape, int rank, Layout layout);
