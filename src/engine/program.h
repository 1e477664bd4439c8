/* A part compiled for one set of input shapes, with its memory. Running it allocates nothing. */
#pragma once

#include "engine/model.h"

/* What a request tells of itself. The arrays are optional, and indexed by the graph's ids. */
typedef struct {
    double setup_seconds; /* is added to: compiling and deploying, which latency leaves out */
    double *node_seconds; /* is added to; a fused step's time goes to its first node */
    size_t *value_bytes;
} Meter;

typedef struct {
    Pool pool;
    Pool known; /* folded data, until the program has packed or copied what it needs */
    Machine machine;
    Analysis analysis;
    Schedule schedule;
    Workers *workers;
} Program;

/* `values` has an entry for each of the graph's values, here and below. The part must outlive the
 * program. A program that is only planned can be looked at, but not run. */
Program *program_plan(const Model *model, const Part *part, const Tensor *values, Workers *workers,
                      Error *error);
Program *program_compile(Model *model, const Part *part, const Tensor *values, Workers *workers,
                         Error *error);
void program_free(Program *program);

bool program_fits(const Program *program, const Tensor *values);

/* Sets the outputs in `values`. They are valid until the program runs again. */
bool program_run(Program *program, Tensor *values, Meter *meter, Error *error);
