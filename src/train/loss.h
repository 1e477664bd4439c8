/* What training minimises. */
#pragma once

#include "train/backprop.h"

/* Returns the loss of a batch, and sets the output's gradients. */
typedef double Loss(Variable output, const float *targets);

/* The mean over all elements. */
Loss loss_squared_error;

/* These return the mean over the rows, and add `weight` times its gradient to the output's. */

/* A row whose label is below 0 is left out, of the mean too. One past the last class gives NaN. */
double loss_cross_entropy(Variable output, size_t rows, const int *labels, float weight);

/* The temperature squared, times the KL divergence from the teacher's softened distribution. */
double loss_distillation(Variable output, size_t rows, const float *teacher_logits,
                         float temperature, float weight);
