/* What training minimises. */
#pragma once

#include "train/backprop.h"

/* Returns the loss of a batch, and sets the output's gradients. */
typedef double Loss(Variable output, const float *targets);

/* The mean over all elements. */
Loss loss_squared_error;
