/* Prints what a request gave. */
#pragma once

#include "cli/commands.h"

/* The first is the line on time and place, and the second the classes or the outputs. */
void results_print_heading(FILE *stream, const char *input, const cleave_session *session);
void results_print(FILE *stream, const cleave_session *session, const Model *model);
json_t *results_json(const char *input, const cleave_session *session, const Model *model);

Tensor output_tensor(const cleave_session *session, size_t index);
