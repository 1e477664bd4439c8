/* Draws findings onto their image. */
#include <math.h>

#include "data/findings.h"

/* Steps of the golden ratio around the colour wheel keep neighbouring classes apart. */
static void colour_of(uint8_t colour[3], size_t class_index) {
    for (int c = 0; c < 3; c++) {
        double hue = fmod((double)class_index * 0.618034 - c / 3.0 + 1, 1);
        colour[c] = (uint8_t)(255 * CLAMP(fabs(6 * hue - 3) - 1, 0, 1));
    }
}

static void fill(const Image *image, Range rows, Range columns, const uint8_t colour[3]) {
    for (size_t y = rows.begin; y < MIN(rows.end, image->height); y++)
        for (size_t x = columns.begin; x < MIN(columns.end, image->width); x++)
            memcpy(image->pixels + (y * image->width + x) * 3, colour, 3);
}

static void outline(const Image *image, const Box *box) {
    size_t line = MAX((image->width + image->height) / 500, 2);
    Range rows = {(size_t)box->top, (size_t)ceilf(box->bottom)},
          columns = {(size_t)box->left, (size_t)ceilf(box->right)};
    uint8_t colour[3];
    colour_of(colour, box->class_index);
    fill(image, (Range){rows.begin, rows.begin + line}, columns, colour);
    fill(image, (Range){rows.end - MIN(line, rows.end), rows.end}, columns, colour);
    fill(image, rows, (Range){columns.begin, columns.begin + line}, colour);
    fill(image, rows, (Range){columns.end - MIN(line, columns.end), columns.end}, colour);
}

void findings_draw(const Findings *findings, const Image *image) {
    uint8_t tints[MOST_MASK_CLASSES][3];
    for (size_t c = 0; c < MOST_MASK_CLASSES; c++)
        colour_of(tints[c], c);
    for (size_t i = 0; i < findings->mask.size; i++)
        for (size_t c = 0; findings->mask.data[i] && c < 3; c++)
            image->pixels[3 * i + c] =
                (uint8_t)((image->pixels[3 * i + c] + tints[findings->mask.data[i]][c]) / 2);
    size_t count;
    const Box *boxes = findings_boxes(findings, &count);
    while (count > 0)
        outline(image, &boxes[--count]);
}
