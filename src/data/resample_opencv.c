/* Bilinear resizing without antialiasing, in the fixed point of OpenCV's INTER_LINEAR. */
#include <math.h>

#include "data/resample.h"

enum { WEIGHT_BITS = 11 };

/* The two source positions that a target position blends. */
typedef struct {
    size_t first, second;
    int32_t weights[2];
} Pair;

/* Past the edge, OpenCV gives a column all of one weight, but leaves a row both. */
static Pair find_pair(Framing framing, size_t source, size_t index, bool is_column) {
    double scale = 1 / ((double)framing.scaled / (double)source);
    float position = (float)(((double)(framing.offset + index) + 0.5) * scale - 0.5);
    float first = floorf(position), share = position - first, last = (float)(source - 1);
    share = is_column && (first < 0 || first >= last) ? 0 : share;
    return (Pair){MIN((size_t)fmaxf(first, 0), source - 1),
                  MIN((size_t)(first + 1), source - 1),
                  {(int32_t)rintf((1 - share) * (1 << WEIGHT_BITS)),
                   (int32_t)rintf(share * (1 << WEIGHT_BITS))}};
}

typedef struct {
    const Image *source, *target;
    Framing y;
    const Pair *columns;
} Resampling;

static void blend_row(const void *job, size_t y, size_t) {
    const Resampling r = *(const Resampling *)job;
    size_t channels = r.target->channels, width = r.target->width;
    Pair down = find_pair(r.y, r.source->height, y, false);
    const uint8_t *upper = r.source->pixels + down.first * r.source->width * channels;
    const uint8_t *lower = r.source->pixels + down.second * r.source->width * channels;
    uint8_t *restrict to = r.target->pixels + y * width * channels;
    for (const Pair *x = r.columns; x < r.columns + width; x++)
        for (size_t c = 0, a = x->first * channels, b = x->second * channels; c < channels; c++) {
            int32_t top = (upper[a + c] * x->weights[0] + upper[b + c] * x->weights[1]) >> 4;
            int32_t bottom = (lower[a + c] * x->weights[0] + lower[b + c] * x->weights[1]) >> 4;
            *to++ =
                (uint8_t)(((top * down.weights[0] >> 16) + (bottom * down.weights[1] >> 16) + 2) >>
                          2);
        }
}

bool resample_as_opencv(const Image *target, const Image *source, Framing y, Framing x,
                        Workers *workers, Error *error) {
    Pool pool = {};
    Pair *columns = POOL_NEW(&pool, Pair, target->width, error);
    for (size_t i = 0; columns && i < target->width; i++)
        columns[i] = find_pair(x, source->width, i, true);
    if (columns)
        workers_run(workers, blend_row, &(Resampling){source, target, y, columns}, target->height);
    pool_free(&pool);
    return columns != nullptr;
}
