/* Which axis holds a tensor's channels. It is the second, unless the sizes of the values say that
 * unlike things, such as boxes and scores, lie along another: one range would erase the smaller. */
#include <math.h>

#include "net/codec_parts.h"

/* An axis's spread is its slices' largest peak over their smallest, leaving out slices of zeros.
 * Rows and columns of a feature map stay under the first; anchors, whose boxes differ in size, stay
 * under the second. */
enum { MIXED_SPREAD = 32, CERTAINLY_MIXED_SPREAD = 256 };

/* Magnitudes order as their bits do. The top 16 are enough, and SSE2 has a maximum for those. */
typedef int16_t Peak;

static float peak_value(Peak peak) {
    uint32_t bits = (uint32_t)peak << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Raises each position's peak, and returns the channel's. */
static Peak scan_channel(Peak *restrict peaks, const float *restrict values, size_t count) {
    Peak most = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, values + i, sizeof bits);
        Peak peak = (Peak)(bits >> 16 & INT16_MAX);
        peaks[i] = MAX(peaks[i], peak);
        most = MAX(most, peak);
    }
    return most;
}

static float spread_along(const Peak *peaks, size_t outer, size_t slices, size_t inner) {
    Peak least = INT16_MAX, most = 0;
    for (size_t slice = 0; slice < slices; slice++) {
        Peak peak = 0;
        for (size_t o = 0; o < outer; o++)
            for (size_t i = 0; i < inner; i++)
                peak = MAX(peak, peaks[(o * slices + slice) * inner + i]);
        least = peak ? MIN(least, peak) : least;
        most = MAX(most, peak);
    }
    return most ? peak_value(most) / peak_value(least) : 1;
}

bool quantised_choose_axis(int *axis, Coder *coder, const Tensor *tensor, Error *error) {
    const Shape *shape = &tensor->shape;
    size_t positions = shape_span(shape, 2, shape->rank);
    *axis = NO_AXIS;
    if (positions < FEWEST_IN_CHANNEL)
        return true;
    size_t channels = (size_t)shape->dims[1];
    if (!buffer_resize(&coder->peaks, (positions + channels) * sizeof(Peak), error))
        return false;
    Peak *of_position = memset(coder->peaks.data, 0, coder->peaks.size);
    Peak *of_channel = of_position + positions;
    const float *values = tensor->data;
    for (int64_t image = 0; image < shape->dims[0]; image++)
        for (size_t c = 0; c < channels; c++, values += positions) {
            Peak peak = scan_channel(of_position, values, positions);
            if (!isfinite(peak_value(peak)))
                return true;
            of_channel[c] = MAX(of_channel[c], peak);
        }
    int best = 1;
    float widest = spread_along(of_channel, 1, channels, 1), second = 1;
    for (int a = 2; a < shape->rank; a++) {
        float spread = spread_along(of_position, shape_span(shape, 2, a), (size_t)shape->dims[a],
                                    shape_span(shape, a + 1, shape->rank));
        second = fmaxf(second, fminf(spread, widest));
        best = spread > widest && spread >= MIXED_SPREAD ? a : best;
        widest = fmaxf(widest, spread);
    }
    if (second < CERTAINLY_MIXED_SPREAD &&
        channels * positions / FEWEST_IN_CHANNEL >= (size_t)shape->dims[best])
        *axis = best;
    return true;
}
