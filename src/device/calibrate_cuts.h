/* The tensors at which a lossy codec is worth measuring. */
#pragma once

#include "engine/model.h"

/* Each is the only one that crosses its cut, so they come in an order in which each needs only the
 * one before. `values` has the network's input. The first is that input, or the resized image. */
bool calibrate_find_cuts(IdList *cuts, const Model *model, const Tensor *values, bool is_image,
                         Pool *pool, Error *error);
