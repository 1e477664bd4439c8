/* Adds the QuantizeLinear and DequantizeLinear nodes. The graph's own values keep their numbers. */
#pragma once

#include "kernels/codes.h"
#include "quantize/selection.h"

enum { FIRST_OPSET_WITH_QDQ = 10, FIRST_OPSET_PER_CHANNEL = 13 };

/* `codings` has an entry for each value, of which those that are measured are read. The graph is
 * sorted again, so the part and the selection no longer fit it. */
bool rewrite_quantized(Graph *graph, const Part *whole, const Selection *selection,
                       const Coding *codings, Error *error);
