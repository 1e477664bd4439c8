/* Inputs that follow a Relu are mostly above zero, so a step on a row's weights would shift all its
 * outputs, and only small steps would be safe. Batch norm prevents that, but an exported model has
 * none left. So a step is taken as if the inputs' means were zero and the bias held their part. */
#pragma once

#include "prune/subject.h"
#include "train/backprop.h"

/* These go around the optimiser's step. */
void centring_enter(const Subject *subject, const Backprop *student);
void centring_leave(const Subject *subject, const Backprop *student);
