/* ONNX out: a part of a graph as a model of its own, with the file's nodes and names. */
#pragma once

#include "graph/part.h"

typedef struct {
    const char *location; /* Null keeps the weight inside the model */
    uint64_t offset;
} ExternalPlace;

typedef struct {
    const Graph *graph;
    const Part *part;
    /* For each value, the type and shape to declare where the file declares none; or null. */
    const Tensor *inferred;
    const Property *properties;
    size_t property_count;
} OnnxExport;

/* `places` is null or has an entry for each value. */
bool onnx_serialize(const OnnxExport *export, const ExternalPlace *places, Buffer *bytes,
                    Error *error);

/* Weights that were external stay so, in PATH.data. */
bool onnx_write(const OnnxExport *export, const char *path, Error *error);
