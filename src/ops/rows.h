/* The layers that the engine inserts between a tensor and its horizontal strips. */
#pragma once

#include "ops/operator.h"

/* Their state: which of the whole tensor's rows the output and each input stand for. */
typedef struct {
    Range output;
    Range inputs[];
} RowRanges;

/* Copies the output's rows from whichever inputs have them. All are in the layer's layout. */
extern const Operator op_copy_rows;

/* The mean over all rows, from the mean over each input's. */
extern const Operator op_blend_means;

/* For Operator.input_rows: an output row reads the same row of the inputs. */
Range same_rows(const Layer *layer, Range rows);
