/* NumPy's .npy files. */
#pragma once

#include "base/memory.h"
#include "graph/tensor.h"

bool npy_has_signature(const Buffer *file);

/* Rearranges the file in place into an aligned, row-major, little-endian tensor. */
bool npy_parse(Tensor *tensor, Buffer *file, Error *error);

bool npy_write(const char *path, const Tensor *tensor, Error *error);
