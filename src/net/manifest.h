/* A model as a server receives it: ONNX whose large weights are external data, each named by its
 * digest. So a server takes only the weights of the layers that it runs, and each of them once. */
#pragma once

#include "engine/model.h"
#include "graph/onnx_write.h"
#include "net/digest.h"

typedef struct {
    Pool pool;
    Buffer skeleton;
    Digest digest;
    Digest *digests; /* for each value; empty for one that the skeleton holds itself */
    ExternalPlace *places;
} Manifest;

/* The caller holds the model's weights, and frees the manifest even on failure. */
bool manifest_create(Manifest *manifest, const Model *model, Workers *workers, Error *error);
void manifest_free(Manifest *manifest);

/* The model as a device fetches it: with its metadata, and without the image layers. */
bool manifest_write_network(Buffer *bytes, const Manifest *manifest, const Model *model,
                            Error *error);

/* In a model that came over the network, a weight's location is its digest. It can name no other
 * file. */
bool weight_digest(Digest *digest, const Value *weight, Error *error);

/* Takes over the bytes, if they have the weight's size. */
bool weight_adopt(Value *weight, Buffer *bytes, Error *error);
