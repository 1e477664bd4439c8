#include "data/resample.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/sizes.h"
#include "base/text.h"

/* Rows are narrowed in bands, turned so that each column is one run of bytes: four for a pixel. */
enum { BAND_ROWS = 16, COLUMN_BYTES = 4 * BAND_ROWS };

static const char *const FILTER_NAMES[] = {"bilinear", "bicubic", "opencv"};

const char *filter_name(Filter filter) { return FILTER_NAMES[filter]; }

bool filter_parse(Filter *filter, const char *name, Error *error) {
    for (*filter = 0; *filter < COUNT_OF(FILTER_NAMES); ++*filter)
        if (strcasecmp(name, FILTER_NAMES[*filter]) == 0)
            return true;
    return INVALID(error, "the filter is '%s', but must be bilinear, bicubic or opencv", name);
}

static double filter_at(Filter filter, double distance) {
    double x = fabs(distance);
    if (filter == FILTER_BILINEAR)
        return fmax(1 - x, 0);
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

/* For each target position, the source positions that it blends and their fixed-point weights. */
typedef struct {
    Range *spans;
    int32_t *weights;
    size_t widest;
} Taps;

static bool plan_taps(Taps *taps, size_t count, size_t source, Framing framing, Filter filter,
                      Pool *pool, Error *error) {
    double scale = (double)source / (double)framing.scaled, blur = fmax(scale, 1);
    double radius = blur * (filter == FILTER_BICUBIC ? 2 : 1);
    taps->widest = 2 * (size_t)ceil(radius) + 1;
    taps->spans = POOL_NEW(pool, Range, count, error);
    taps->weights = POOL_NEW(pool, int32_t, multiply_sizes(count, taps->widest), error);
    double *exact = POOL_NEW(pool, double, taps->widest, error);
    if (!taps->spans || !taps->weights || !exact)
        return false;
    for (size_t i = 0; i < count; i++) {
        double centre = ((double)(framing.offset + i) + 0.5) * scale, total = 0;
        Range span = {(size_t)fmax(centre - radius + 0.5, 0),
                      MIN((size_t)(centre + radius + 0.5), source)};
        for (size_t k = 0; k < span.end - span.begin; k++) {
            exact[k] = filter_at(filter, ((double)(span.begin + k) - centre + 0.5) * (1 / blur));
            total += exact[k];
        }
        for (size_t k = 0; k < span.end - span.begin; k++)
            taps->weights[i * taps->widest + k] =
                (int32_t)lround(exact[k] / total * (1 << BLEND_FRACTION_BITS));
        taps->spans[i] = span;
    }
    return true;
}

typedef struct {
    const Image *source, *target;
    Image narrowed; /* the source rows that the target needs, at the target's width */
    Taps x, y;
    const Kernels *kernels;
    Range columns;   /* of the source, that the target needs */
    uint8_t *turned; /* a band of them for each thread */
} Resampling;

/* Copying a fourth byte is faster, where there is one. */
static inline void copy_pixels(uint8_t *to, size_t to_step, const uint8_t *from, size_t from_step,
                               size_t count, size_t channels) {
    for (size_t i = 0; channels == 3 && i + 1 < count; i++)
        memcpy(to + i * to_step, from + i * from_step, 4);
    for (size_t i = channels == 3 ? count - 1 : 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, channels == 3 ? 3 : 1);
}

static void narrow_rows(const void *job, size_t band, size_t thread) {
    const Resampling r = *(const Resampling *)job;
    size_t channels = r.target->channels, width = r.target->width, columns = range_size(r.columns);
    size_t first = band * BAND_ROWS, rows = MIN(r.narrowed.height - first, (size_t)BAND_ROWS);
    uint8_t *wide = r.turned + thread * (columns + width) * COLUMN_BYTES,
            *narrow = wide + columns * COLUMN_BYTES;
    for (size_t y = 0; y < rows; y++) {
        size_t pixel = (r.y.spans[0].begin + first + y) * r.source->width + r.columns.begin;
        copy_pixels(wide + 4 * y, COLUMN_BYTES, r.source->pixels + pixel * channels, channels,
                    columns, channels);
    }
    for (size_t x = 0; x < width; x++)
        r.kernels->blend_bytes(wide + (r.x.spans[x].begin - r.columns.begin) * COLUMN_BYTES,
                               COLUMN_BYTES, r.x.weights + x * r.x.widest, range_size(r.x.spans[x]),
                               narrow + x * COLUMN_BYTES, COLUMN_BYTES);
    for (size_t y = 0; y < rows; y++)
        copy_pixels(r.narrowed.pixels + (first + y) * width * channels, channels, narrow + 4 * y,
                    COLUMN_BYTES, width, channels);
}

static void blend_rows(const void *job, size_t y, size_t) {
    const Resampling *r = job;
    size_t length = r->target->width * r->target->channels;
    Range span = r->y.spans[y];
    r->kernels->blend_bytes(r->narrowed.pixels + (span.begin - r->y.spans[0].begin) * length,
                            length, r->y.weights + y * r->y.widest, range_size(span),
                            r->target->pixels + y * length, length);
}

static bool resample_width_first(const Image *target, const Image *source, Framing y, Framing x,
                                 Filter filter, const Kernels *kernels, Workers *workers,
                                 Error *error) {
    Pool pool = {};
    Resampling r = {source, target, *target, .kernels = kernels};
    bool ok = plan_taps(&r.x, target->width, source->width, x, filter, &pool, error) &&
              plan_taps(&r.y, target->height, source->height, y, filter, &pool, error);
    if (ok) {
        r.narrowed.height = r.y.spans[target->height - 1].end - r.y.spans[0].begin;
        r.narrowed.pixels =
            pool_aligned(&pool, r.narrowed.height, target->width * target->channels, error);
        r.columns = (Range){r.x.spans[0].begin, r.x.spans[target->width - 1].end};
        r.turned = pool_array(&pool, range_size(r.columns) + target->width,
                              workers_count(workers) * COLUMN_BYTES, error);
        ok = r.narrowed.pixels && r.turned;
    }
    if (ok) {
        workers_run(workers, narrow_rows, &r, divide_up(r.narrowed.height, BAND_ROWS));
        workers_run(workers, blend_rows, &r, target->height);
    }
    pool_free(&pool);
    return ok;
}

/* Like Pillow 13, this shortens the image first if it loses over twice as many rows as columns. */
bool resample(const Image *target, const Image *source, Framing y, Framing x, Filter filter,
              const Kernels *kernels, Workers *workers, Error *error) {
    if (filter == FILTER_OPENCV)
        return resample_as_opencv(target, source, y, x, workers, error);
    if (y.scaled >= source->height || source->height - y.scaled + 2 * x.scaled <= 2 * source->width)
        return resample_width_first(target, source, y, x, filter, kernels, workers, error);
    Image shortened = *target;
    shortened.width = source->width;
    shortened.pixels =
        memory_aligned(shortened.height * shortened.width * shortened.channels, error);
    bool ok = shortened.pixels &&
              resample_width_first(&shortened, source, y, (Framing){source->width, 0}, filter,
                                   kernels, workers, error) &&
              resample_width_first(target, &shortened, (Framing){target->height, 0}, x, filter,
                                   kernels, workers, error);
    free(shortened.pixels);
    return ok;
}
