/* Antialiased resizing of 8-bit images, to the bit as Pillow (and so torchvision) does it. */
#pragma once

#include "base/workers.h"
#include "data/image.h"
#include "kernels/kernels.h"

typedef enum { FILTER_BILINEAR, FILTER_BICUBIC } Filter;

bool filter_parse(Filter *filter, const char *name, Error *error);
const char *filter_name(Filter filter);

/* Along one axis: the size that the whole image is scaled to, and where the target starts in it. */
typedef struct {
    size_t scaled, offset;
} Framing;

/* Computes only the window that the target keeps. */
bool resample(const Image *target, const Image *source, Framing y, Framing x, Filter filter,
              const Kernels *kernels, Workers *workers, Error *error);
