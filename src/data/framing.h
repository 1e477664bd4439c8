/* Where an image lands in a model's input: scaled, and then cropped or given margins. */
#pragma once

#include "base/error.h"

typedef enum { LETTERBOX_NONE, LETTERBOX_CENTRE, LETTERBOX_CORNER } Letterbox;

extern const char *const LETTERBOX_NAMES[]; /* and then null */

typedef struct {
    int64_t shorter_side; /* or 0 */
    int64_t size[2];      /* the input's height and width; 0 follows the image */
    bool stretches;
    Letterbox letterbox;
} FramingRule;

/* Along one axis. Of the image at the size `scaled`, `kept` pixels from `offset` on go into an
 * input of `size`, after `margin`. */
typedef struct {
    size_t scaled, offset, kept, margin, size;
} Framing;

/* Heights come first. */
bool framing_plan(Framing axes[2], const FramingRule *rule, const int64_t image[2], Error *error);

/* From a position in the input to the one in an image of that length, and back. */
static inline double framing_to_image(const Framing *axis, double length, double position) {
    return (position - (double)axis->margin + (double)axis->offset) * length / (double)axis->scaled;
}

static inline double framing_to_input(const Framing *axis, double length, double position) {
    return position * (double)axis->scaled / length - (double)axis->offset + (double)axis->margin;
}
