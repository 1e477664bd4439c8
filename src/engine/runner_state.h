/* A runner's insides, for runner.c, eager.c and control.c. */
#pragma once

#include "base/clock.h"
#include "base/recent.h"
#include "engine/runner.h"

/* A node that runs on its own, before the program. */
typedef struct {
    const Node *node;
    const Operator *op;
    Buffer *buffers; /* BUFFERS_PER_OUTPUT for each output; from the end, one for each input */
    size_t buffer_count;
    Runner *bodies[2];
} EagerNode;

/* A loop fills one while the next round reads the other. */
enum { BUFFERS_PER_OUTPUT = 2 };

/* One stage. What must wait for its results is the next stage. */
struct Runner {
    Model *model;
    Workers *workers;
    Machine machine;
    Runner *root; /* which answers for the memory of its stages and subgraphs */
    size_t stage;
    Pool pool;
    Part whole, planned;
    IdList early; /* the values that are there before the program runs */
    EagerNode *eager_nodes;
    size_t eager_count;
    bool holds_eager_weights, may_spend_weights;
    Recent programs;
    Runner *next;
};

Runner *runner_create_within(const Runner *outer, IdList inputs, IdList outputs, Error *error);

/* buffer_resize, within the model's limit. */
bool runner_resize(Runner *runner, Buffer *buffer, size_t size, Error *error);

static inline double meter_clock(const Meter *meter) {
    return seconds_on(meter->times_cpu ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC);
}

bool eager_run(Runner *runner, EagerNode *eager, Tensor *values, Meter *meter, Error *error);

/* If, Loop and Scan. */
bool control_run(Runner *runner, EagerNode *eager, Tensor *values, Meter *meter, Error *error);
