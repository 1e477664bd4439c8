#include "quantize/histogram.h"

#include <math.h>
#include <string.h>

enum { HALF = HISTOGRAM_BINS / 2 };

/* Smaller steps would not be ordinary numbers once multiplied. */
static const float LEAST_REACH = 1e-6F;

static void double_reach(Histogram *histogram) {
    double *middle = histogram->counts + HALF;
    for (ptrdiff_t i = 0; i < HALF; i++) {
        middle[i] = i < HALF / 2 ? middle[2 * i] + middle[2 * i + 1] : 0;
        middle[-1 - i] = i < HALF / 2 ? middle[-1 - 2 * i] + middle[-2 - 2 * i] : 0;
    }
    histogram->reach *= 2;
}

bool histogram_add(Histogram *histogram, const float *numbers, size_t count) {
    uint32_t largest_bits = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, numbers + i, sizeof bits);
        largest_bits = MAX(largest_bits, bits & INT32_MAX);
    }
    float largest;
    memcpy(&largest, &largest_bits, sizeof largest);
    if (!isfinite(2 * largest))
        return false;
    if (histogram->reach == 0)
        histogram->reach = fmaxf(largest, LEAST_REACH);
    while (histogram->reach < largest)
        double_reach(histogram);
    float factor = HALF / histogram->reach;
    for (size_t i = 0; i < count; i++)
        histogram->counts[MIN((size_t)fabsf(numbers[i] * factor + HALF), HISTOGRAM_BINS - 1)] +=
            numbers[i] != 0;
    return true;
}

/* In bins squared, of keeping the bins from `low` up to `high`. */
static double coding_error(const Histogram *histogram, int low, int high) {
    double step = (high - low) / (double)UINT8_MAX, error = 0;
    for (int bin = 0; bin < HISTOGRAM_BINS; bin++) {
        double outside = MAX(low - bin - 0.5, bin + 0.5 - high);
        error += histogram->counts[bin] * (outside > 0 ? outside * outside : step * step / 12);
    }
    return error;
}

/* Moves one end inwards, to wherever the error is least. */
static void tighten(const Histogram *histogram, int ends[2], int side, int outermost) {
    enum { TRIES = 40 };
    double least = INFINITY;
    int tried[2] = {ends[0], ends[1]};
    for (int i = 0; i < TRIES; i++) {
        tried[side] = HALF + (int)lround((outermost - HALF) * pow(0.95, i));
        double error = coding_error(histogram, tried[0], tried[1]);
        if (error < least && tried[1] > tried[0])
            least = error, ends[side] = tried[side];
    }
}

Coding histogram_coding(const Histogram *histogram) {
    int low = 0, high = HISTOGRAM_BINS;
    while (low < HALF && histogram->counts[low] == 0)
        low++;
    while (high > HALF && histogram->counts[high - 1] == 0)
        high--;
    if (low == high)
        return (Coding){1, 0};
    int ends[2] = {low, high};
    for (int side = 1, turn = 0; turn < 3; turn++, side = !side)
        tighten(histogram, ends, side, side ? high : low);
    /* Zero has to be a code, and both ends within reach. */
    int zero = (int)CLAMP(lround((double)UINT8_MAX * (HALF - ends[0]) / (ends[1] - ends[0])),
                          ends[0] < HALF, UINT8_MAX - (ends[1] > HALF));
    double above = zero < UINT8_MAX ? (double)(ends[1] - HALF) / (UINT8_MAX - zero) : 0;
    double step = fmax(above, (double)(ends[1] - ends[0]) / UINT8_MAX);
    return (Coding){(float)(step * histogram->reach / HALF), zero};
}
