/* Resize's state: resize_shape.c reads it from the node, and resize.c runs it. */
#pragma once

#include "ops/arguments.h"

enum { RESIZE_NEAREST, RESIZE_LINEAR, RESIZE_CUBIC };

/* The scale is `scaled / unit`, kept apart so that a position that is a tie comes out as one. */
typedef struct {
    int64_t input, output;
    double scaled, unit;
    double begin, end; /* of the region of interest */
} ResizeAxis;

typedef struct {
    ResizeAxis axes[MAX_RANK];
    int mode, coordinates, rounding;
    bool antialiases, excludes_outside;
    double cubic_coefficient;
} Resize;

/* The variant of Upsample. */
enum { IS_RESIZE, IS_UPSAMPLE };

bool infer_resize_shape(Layer *layer, Error *error);

/* Whether the axis's output differs from its input. */
bool resize_changes(const ResizeAxis *axis);

/* The most input positions that an output blends. */
size_t resize_tap_count(const Resize *resize, const ResizeAxis *axis);

/* Fills that many taps, whose offsets are positions. False if the output lies outside the input. */
bool resize_find_taps(const Resize *resize, const ResizeAxis *axis, int64_t output, Tap *taps);

/* Keys's cubic at a distance, with his coefficient `a`. */
double cubic_weight(double distance, double a);

/* For operators that sample all channels at one place: their first input as pixels, in the shared
 * scratch. */
void turn_input_to_pixels(const Run *run);

static inline float blend_one(const float *from, const Tap *taps, size_t count) {
    float total = 0;
    for (size_t k = 0; k < count; k++)
        total += taps[k].weight * from[taps[k].offset];
    return total;
}
