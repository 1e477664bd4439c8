/* What a detector or a segmenter found, in the coordinates of the upright original image. */
#pragma once

#include "data/boxes.h"
#include "data/recipe.h"

enum { MOST_BOXES = 300, MOST_MASK_CLASSES = 256 };

/* Zeroed, it is empty. */
typedef struct {
    size_t height, width;
    Buffer boxes; /* of Box, best first */
    /* Or empty. For each pixel a class, or with boxes a box's place from 1. 0 is the background. */
    Buffer mask;
} Findings;

typedef struct {
    const char *name;
    Tensor tensor;
} Output;

/* Reads a model's outputs as the recipe's `results` says. `image` gives only its size. */
bool findings_read(Findings *findings, const Recipe *recipe, const Image *image,
                   const Output *outputs, size_t count, Error *error);
void findings_free(Findings *findings);

static inline const Box *findings_boxes(const Findings *findings, size_t *count) {
    *count = findings->boxes.size / sizeof(Box);
    return (const Box *)findings->boxes.data;
}

/* Tints the masks and outlines the boxes, with a colour for each class, on an RGB image. */
void findings_draw(const Findings *findings, const Image *image);

/* Writes into a box's top left corner. Only digits, % and Latin letters show, as capitals. */
void findings_caption(const Box *box, const char *text, const Image *image);
