/* Changes a model's metadata, and keeps all else in the file, whether Cleave reads it or not. */
#pragma once

#include "graph/graph.h"

/* Each property replaces any with its key. `target` may be `source`. */
bool onnx_copy_with_metadata(const char *source, const char *target, const Property *properties,
                             size_t count, Error *error);
