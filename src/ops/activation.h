/* What other operators need of the activations. */
#pragma once

#include "ops/operator.h"

double activation_at(Activation activation, double x);

/* From the attribute of Gelu or GeGLU. */
bool activation_read_gelu(Activation *activation, const Layer *layer, Error *error);
