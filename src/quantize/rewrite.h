/* Adds the QuantizeLinear and DequantizeLinear nodes. The graph's own values keep their numbers. */
#pragma once

#include "kernels/codes.h"
#include "quantize/selection.h"

enum { FIRST_OPSET_WITH_QDQ = 10, FIRST_OPSET_PER_CHANNEL = 13 };

typedef struct {
    const Coding *codings; /* for each value, of which those that are measured are read */
    bool has_narrow_weights;
} Rounding;

/* The graph is sorted again, so the part and the selection no longer fit it. */
bool rewrite_quantized(Graph *graph, const Part *whole, const Selection *selection,
                       const Rounding *rounding, Error *error);
