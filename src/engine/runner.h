/* Runs one part of a model on inputs of any shape: first its eager layers, such as decoding an
 * image, and then the program for the shapes that result. Where later shapes depend on what
 * that computes, the two steps are repeated for the rest, as another stage. */
#pragma once

#include "engine/program.h"

typedef struct Runner Runner;

/* The model and the workers must outlive it. */
Runner *runner_create(Model *model, Workers *workers, IdList inputs, IdList outputs, Error *error);
void runner_free(Runner *runner);

/* For a caller that will need the weights for nothing else (see program_compile). */
void runner_allow_spending(Runner *runner);

const Part *runner_part(const Runner *runner);

bool runner_has_program(const Runner *runner);

/* What it holds, without the model's weights. */
size_t runner_bytes(const Runner *runner);

/* Whether it has a program that fits every input that the model's declarations allow. */
bool runner_is_final(const Runner *runner);

/* `values` has an entry for each of the graph's values. It reads the inputs there and sets the
 * outputs, which are valid until it runs again. */
bool runner_run(Runner *runner, Tensor *values, Meter *meter, Error *error);
