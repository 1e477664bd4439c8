/* Where a network meets the world: a sensor's readings become its neurons' outputs, and an
 * actuator's sums become its answer. A reading is a number, a class's index, or NaN for none.
 * Two classes take one neuron, and more take one each. */
#pragma once

#include "fog/state.h"

/* Applies the node's policy for missing readings, and sets the bit of each row that is no use. */
void column_mark_gaps(double *readings, size_t count, const FogNode *node, uint8_t *unusable);

Scaling column_measure(const double *readings, const size_t *rows, size_t count,
                       const FogNode *node);

/* Gini's: how often a guess by the classes' shares is wrong. 0 for values. No label is missing. */
double column_impurity(const double *labels, const size_t *rows, size_t count, const FogNode *node);

/* No reading becomes the mean, or each class's share: an equal one if they are not known. */
void column_encode(float *outputs, double reading, const FogNode *node, Scaling scaling);

/* The value in its own unit, or the probability of each class. */
void column_decode(double answer[MAX_CLASSES], const float *sums, const FogNode *node,
                   Scaling scaling);

/* Returns half the squared error of the scaled value, or the cross-entropy, and gives its gradient
 * for each sum: the answer less what was expected. */
double column_loss(float *residuals, const float *sums, double expected, const FogNode *node,
                   Scaling scaling);

size_t likeliest_class(const double *probabilities, size_t count);
