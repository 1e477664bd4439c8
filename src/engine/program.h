/* A part compiled for one set of input shapes, with its memory. Running it allocates nothing. */
#pragma once

#include <stdatomic.h>

#include "engine/model.h"

/* What a request tells of itself. Its totals are added to. */
typedef struct Meter {
    double setup_seconds; /* compiling and deploying, which latency leaves out */
    bool times_cpu; /* whether the next two are the thread's CPU time, which takes a system call */
    double eager_seconds, program_seconds;
    double *step_seconds; /* or null; for each step on the first thread, waiting included */
    const atomic_bool *is_needless; /* or null; once set, the run fails before its next step */
    double deadline;                /* or 0; likewise, once clock_seconds() has passed it */
    /* Or null. Called between steps, when the workers are free for another model. */
    void (*may_pause)(struct Meter *meter);
    /* Or null. Called before each stage's program, subgraphs' too. False ends the run. */
    bool (*previews)(struct Meter *meter, const Part *part, const Tensor *values, Error *error);
    const Node *control; /* the outermost If, Loop or Scan that is running, or null */
} Meter;

bool meter_goes_on(const Meter *meter, Error *error);

typedef struct {
    Pool pool;
    Pool known; /* folded data, until the program has packed or copied what it needs */
    Machine machine;
    Analysis analysis;
    Schedule schedule;
    Workers *workers;
    void **widened, **narrowed; /* for each input and each output; null unless of 16-bit floats */
} Program;

/* `values` has an entry for each of the graph's values, here and below. The part must outlive the
 * program. A program that is only planned can be looked at, but not run. With `may_spend`, a final
 * program frees the weights that it has packed, if its caller alone holds them. */
Program *program_plan(const Model *model, const Part *part, const Tensor *values, Machine machine,
                      Error *error);
Program *program_compile(Model *model, const Part *part, const Tensor *values, Workers *workers,
                         bool may_spend, Error *error);
void program_free(Program *program);

/* Whether it is all that its part will ever need. */
bool program_is_final(const Program *program);

bool program_fits(const Program *program, const Tensor *values);

/* Sets the outputs in `values`. They are valid until the program runs again. */
bool program_run(Program *program, Tensor *values, Meter *meter, Error *error);
