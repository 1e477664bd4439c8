/* A model file's bytes, plain or compressed with Zstandard. */
#pragma once

#include "base/memory.h"

/* Protocol Buffers' own limit. Larger models keep their weights in external data. */
#define MAX_MODEL_BYTES ((size_t)INT32_MAX)

/* Where ".onnx" or ".onnx.zst" starts at the end of a name, in either case; or null. */
const char *onnx_extension(const char *name);
bool onnx_name_is_compressed(const char *name);

/* A compressed file is known by its first bytes, and may unpack to MAX_MODEL_BYTES. */
bool onnx_file_read(const char *path, Buffer *bytes, Error *error);

/* Atomically. If the path ends in ".zst", it first replaces the bytes with their compressed form.
 */
bool onnx_file_write(const char *path, Buffer *bytes, Error *error);
