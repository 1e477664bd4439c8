/* Makes new images of a few, so that distilling does not learn them by heart. The dense model
 * gives the answers for whatever results, so no change can make an answer wrong. */
#pragma once

#include "base/random.h"
#include "graph/tensor.h"

/* The steps count floats. */
typedef struct {
    size_t channels, height, width;
    size_t channel_step, pixel_step;
} ImageAxes;

/* A part of the image, of a random size, place and handedness, stretched to the whole. */
void augment_crop(float *to, const float *from, ImageAxes axes, Random *random);

/* Covers a random rectangle with that of another image. */
void augment_paste(float *to, const float *other, ImageAxes axes, Random *random);
