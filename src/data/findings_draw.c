/* Draws findings onto their image. */
#include <ctype.h>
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

static size_t line_width(const Image *image) {
    return MAX((image->width + image->height) / 500, 2);
}

/* The digits and the letters, of 3 x 5 dots: an octal digit for each row. */
enum { GLYPH_WIDTH = 3, GLYPH_HEIGHT = 5 };
static const uint16_t GLYPHS[] = {
    075557, 026227, 061247, 061216, 055711, 074616, 034757, 071222, 075757, 075716, 025755, 065656,
    034443, 065556, 074647, 074644, 034553, 055755, 072227, 011152, 055655, 044447, 057755, 065555,
    025552, 065644, 025573, 065655, 034216, 072222, 055557, 055552, 055775, 055255, 055222, 071247};

static unsigned glyph_of(unsigned char c) {
    if (c == '%')
        return 051245;
    return c > 'z' || !isalnum(c) ? 0 : GLYPHS[isdigit(c) ? c - '0' : 10 + toupper(c) - 'A'];
}

void findings_caption(const Box *box, const char *text, const Image *image) {
    size_t dot = line_width(image), height = (GLYPH_HEIGHT + 2) * dot;
    size_t width = (strlen(text) * (GLYPH_WIDTH + 1) + 1) * dot;
    size_t top = MIN((size_t)box->top, image->height - MIN(height, image->height));
    size_t left = MIN((size_t)box->left, image->width - MIN(width, image->width));
    uint8_t colour[3], ink[3];
    colour_of(colour, box->class_index);
    memset(ink, 3 * colour[0] + 6 * colour[1] + colour[2] > 1100 ? 0 : UINT8_MAX, sizeof ink);
    fill(image, (Range){top, top + height}, (Range){left, left + width}, colour);
    for (; *text; text++, left += (GLYPH_WIDTH + 1) * dot)
        for (size_t i = 0; i < (size_t)GLYPH_WIDTH * GLYPH_HEIGHT; i++) {
            size_t y = top + (GLYPH_HEIGHT - i / GLYPH_WIDTH) * dot,
                   x = left + (GLYPH_WIDTH - i % GLYPH_WIDTH) * dot;
            if (glyph_of((unsigned char)*text) >> i & 1)
                fill(image, (Range){y, y + dot}, (Range){x, x + dot}, ink);
        }
}

static void outline(const Image *image, const Box *box) {
    size_t line = line_width(image);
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
    size_t count;
    const Box *boxes = findings_boxes(findings, &count);
    uint8_t tints[MOST_MASK_CLASSES][3];
    for (size_t c = 0; c < MOST_MASK_CLASSES; c++)
        colour_of(tints[c], c > 0 && c <= count ? boxes[c - 1].class_index : c);
    for (size_t i = 0; i < findings->mask.size; i++)
        for (size_t c = 0; findings->mask.data[i] && c < 3; c++)
            image->pixels[3 * i + c] =
                (uint8_t)((image->pixels[3 * i + c] + tints[findings->mask.data[i]][c]) / 2);
    while (count > 0)
        outline(image, &boxes[--count]);
}
