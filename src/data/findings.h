/* What a detector or a segmenter found, in the coordinates of the upright original image. */
#pragma once

#include "data/boxes.h"
#include "data/recipe.h"

enum { MOST_BOXES = 300, MOST_MASK_CLASSES = 256 };

/* Zeroed, it is empty. */
typedef struct {
    size_t height, width;
    Buffer boxes; /* of Box, best first */
    Buffer mask;  /* or empty: a class for each pixel, of which 0 is the background */
} Findings;

/* Reads a model's outputs as the recipe's `results` says. `image` gives only its size. */
bool findings_read(Findings *findings, const Recipe *recipe, const Image *image,
                   const Tensor *outputs, size_t count, Error *error);
void findings_free(Findings *findings);

static inline const Box *findings_boxes(const Findings *findings, size_t *count) {
    *count = findings->boxes.size / sizeof(Box);
    return (const Box *)findings->boxes.data;
}

/* Outlines the boxes and tints the masks, with a colour for each class, on an RGB image. */
void findings_draw(const Findings *findings, const Image *image);
