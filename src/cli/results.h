/* Prints what a request gave. */
#pragma once

#include "cli/commands.h"

void results_print(FILE *stream, const char *input, const cleave_session *session,
                   const Model *model);
json_t *results_json(const char *input, const cleave_session *session, const Model *model);

Tensor output_tensor(const cleave_session *session, size_t index);
