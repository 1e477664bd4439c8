/* What operators need to run on horizontal strips of an image. */
#pragma once

#include "ops/operator.h"

/* The state of a layer that joins strips: which rows the output and each input stand for. */
typedef struct {
    Layout from;
    Range output;
    Range inputs[];
} RowRanges;

/* The mean over all rows, from the mean over each input's. */
extern const Operator op_blend_means;

/* For Operator.input_rows: an output row reads the same row of the inputs. */
Range same_rows(const Layer *layer, Range rows);
