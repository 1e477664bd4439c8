/* Random networks for the profiler. Layers are timed inside whole networks, because what is in the
 * caches when a layer starts is much of its time. */
#pragma once

#include "engine/model.h"

/* The same seed gives the same network. It stops growing at about these sizes. */
Model *workload_create(uint64_t seed, double most_macs, double most_weight_bytes, Error *error);

/* A picture as a camera might take it, and a model that has only the image layers. */
Model *workload_picture(Buffer *jpeg, uint64_t seed, Error *error);
