#include "data/boxes.h"

#include <stdlib.h>

#include "base/sizes.h"

static int compare_boxes(const void *first, const void *second) {
    const Box *a = first, *b = second;
    return a->score != b->score ? (a->score > b->score ? -1 : 1) : a->index < b->index ? -1 : 1;
}

static float area_of(const Box *box) { return (box->right - box->left) * (box->bottom - box->top); }

static bool overlaps(const Box *a, const Box *b, float most_overlap) {
    float width = MIN(a->right, b->right) - MAX(a->left, b->left);
    float height = MIN(a->bottom, b->bottom) - MAX(a->top, b->top);
    return a->class_index == b->class_index && width > 0 && height > 0 &&
           width * height / (area_of(a) + area_of(b) - width * height) > most_overlap;
}

size_t boxes_suppress(Box *boxes, size_t count, float most_overlap, size_t most) {
    qsort(boxes, count, sizeof *boxes, compare_boxes);
    size_t kept = 0;
    for (size_t i = 0; i < count && kept < most; i++) {
        size_t better = 0;
        while (better < kept && !overlaps(&boxes[better], &boxes[i], most_overlap))
            better++;
        if (better == kept)
            boxes[kept++] = boxes[i];
    }
    return kept;
}
