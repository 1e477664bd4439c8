/* Dequantised weights take four times the memory, and a layer that runs on codes never reads them.
 * So they get their place during analysis, but their numbers only once something needs them. */
#pragma once

#include "engine/analysis.h"

/* For a layer whose inputs are known. If it gives true, the layer's output is left unfilled. */
bool unfilled_takes(const Analysis *analysis, const Layer *layer);

/* Fills a node's inputs before it is inferred, but for the weights of a product. */
bool unfilled_before_node(const Analysis *analysis, int node, Error *error);

/* Fills what is read by the outputs, and by the products that did not come to run on codes. */
bool unfilled_finish(const Analysis *analysis, Error *error);
