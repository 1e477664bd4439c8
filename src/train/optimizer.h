/* Moves parameters against their gradients: SGD with momentum, and AdamW. */
#pragma once

#include "train/backprop.h"

typedef enum { OPTIMIZER_SGD, OPTIMIZER_ADAMW } OptimizerKind;

typedef struct {
    OptimizerKind kind;
    float momentum;     /* below 1; AdamW's beta 1 */
    float weight_decay; /* each step shrinks the weights by this times the rate */
} OptimizerSettings;

typedef struct {
    OptimizerSettings settings;
    const Variable *parameters;
    size_t parameter_count, float_count, steps_taken;
    float *velocities, *squares; /* for every float of every parameter, in order */

    /* The caller may change these after the start. The arrays have an entry for each parameter. */
    float *rate_scales; /* 1 at first */
    bool *keeps_zeros;  /* a weight that is exactly 0 stays 0 */
    Workers *workers;
} Optimizer;

bool optimizer_start(Optimizer *optimizer, OptimizerSettings settings, const Variable *parameters,
                     size_t parameter_count, Pool *pool, Error *error);
void optimizer_step(Optimizer *optimizer, float rate);
