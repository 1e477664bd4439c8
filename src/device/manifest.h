/* A model as a server receives it: ONNX whose large weights are external data, each named by its
 * digest. So a server takes only the weights of the layers that it runs, and each of them once. */
#pragma once

#include "engine/model.h"
#include "net/digest.h"

typedef struct {
    Pool pool;
    Buffer skeleton;
    Digest digest;
    Digest *digests; /* for each value; empty for one that the skeleton holds itself */
} Manifest;

/* The caller holds the model's weights, and frees the manifest even on failure. */
bool manifest_create(Manifest *manifest, const Model *model, Workers *workers, Error *error);
void manifest_free(Manifest *manifest);
