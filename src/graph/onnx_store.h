/* Puts newer weights into a file's messages while they are read. Only the reader knows which value
 * a stored tensor becomes, as names in subgraphs and functions may change. */
#pragma once

#include "graph/onnx_scope.h"

typedef struct {
    const Graph *newer; /* an earlier reading of the same file, which gave the same ids */
    bool prefers_sparse;
    bool has_stored_sparse; /* a result */
} WeightUpdate;

/* Each comes after the reading of those weights. */
bool onnx_store_initializers(WeightUpdate *update, const Scope *scope, Onnx__Graph *source,
                             Error *error);
bool onnx_store_constant(WeightUpdate *update, const Scope *scope, int id, Onnx__Attribute *value,
                         Error *error);

/* Replaces a subgraph's bytes. */
bool onnx_store_subgraph(ProtobufCBinaryData *bytes, const Onnx__Graph *source, Error *error);
