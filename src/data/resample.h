/* Resizing 8-bit images, to the bit: with antialiasing as Pillow (and so torchvision) does it, or
 * without as OpenCV does. */
#pragma once

#include "base/workers.h"
#include "data/framing.h"
#include "data/image.h"
#include "kernels/kernels.h"

typedef enum { FILTER_BILINEAR, FILTER_BICUBIC, FILTER_OPENCV } Filter;

bool filter_parse(Filter *filter, const char *name, Error *error);
const char *filter_name(Filter filter);

/* Computes only the window that the target keeps. */
bool resample(const Image *target, const Image *source, Framing y, Framing x, Filter filter,
              const Kernels *kernels, Workers *workers, Error *error);
bool resample_as_opencv(const Image *target, const Image *source, Framing y, Framing x,
                        Workers *workers, Error *error);
