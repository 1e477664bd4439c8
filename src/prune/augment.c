#include "prune/augment.h"

#include <math.h>

#include "base/sizes.h"

constexpr double LEAST_AREA = 0.3;
static const double MOST_STRETCH = 1.33;

static double between(Random *random, double low, double high) {
    return low + (high - low) * random_fraction(random);
}

/* The two pixels around a place, and the weight of the second. */
typedef struct {
    size_t first, second;
    float weight;
} Neighbours;

static Neighbours neighbours_of(size_t pixel, double start, double step, size_t size) {
    double place = CLAMP(start + step * ((double)pixel + 0.5) - 0.5, 0, (double)size - 1);
    size_t first = (size_t)place;
    return (Neighbours){first, MIN(first + 1, size - 1), (float)(place - (double)first)};
}

static float along(const float *line, Neighbours x, size_t step) {
    return line[x.first * step] + x.weight * (line[x.second * step] - line[x.first * step]);
}

void augment_crop(float *to, const float *from, ImageAxes axes, Random *random) {
    double side = sqrt(between(random, LEAST_AREA, 1));
    double stretch = sqrt(pow(MOST_STRETCH, between(random, -1, 1)));
    double across = fmin(side * stretch, 1), down = fmin(side / stretch, 1);
    double left = between(random, 0, 1 - across) * (double)axes.width;
    double top = between(random, 0, 1 - down) * (double)axes.height;
    if (random_below(random, 2)) {
        left += across * (double)axes.width;
        across = -across;
    }
    size_t line = axes.width * axes.pixel_step;
    for (size_t row = 0; row < axes.height; row++) {
        Neighbours y = neighbours_of(row, top, down, axes.height);
        for (size_t column = 0; column < axes.width; column++) {
            Neighbours x = neighbours_of(column, left, across, axes.width);
            for (size_t c = 0, plane = 0; c < axes.channels; c++, plane += axes.channel_step) {
                float above = along(from + plane + y.first * line, x, axes.pixel_step);
                float below = along(from + plane + y.second * line, x, axes.pixel_step);
                to[plane + row * line + column * axes.pixel_step] =
                    above + y.weight * (below - above);
            }
        }
    }
}

static Range random_span(size_t size, double share, Random *random) {
    size_t length = (size_t)(share * (double)size), begin = random_below(random, size - length + 1);
    return (Range){begin, begin + length};
}

void augment_paste(float *to, const float *other, ImageAxes axes, Random *random) {
    double share = between(random, 0.4, 0.8);
    Range rows = random_span(axes.height, share, random);
    Range columns = random_span(axes.width, share, random);
    for (size_t c = 0; c < axes.channels; c++)
        for (size_t row = rows.begin; row < rows.end; row++)
            for (size_t column = columns.begin; column < columns.end; column++) {
                size_t at = c * axes.channel_step + (row * axes.width + column) * axes.pixel_step;
                to[at] = other[at];
            }
}
