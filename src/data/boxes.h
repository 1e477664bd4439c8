/* Scored boxes, and non-maximum suppression. */
#pragma once

#include <stddef.h>

typedef struct {
    float left, top, right, bottom;
    float score;
    size_t class_index, index; /* the second is its place among the candidates */
} Box;

/* Keeps at most `most`, best first, at the start: each that overlaps no better one of its class by
 * more than `most_overlap`, as intersection over union. Returns how many. No score may be NaN. */
size_t boxes_suppress(Box *boxes, size_t count, float most_overlap, size_t most);
