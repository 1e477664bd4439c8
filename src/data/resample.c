#include "data/resample.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/sizes.h"
#include "base/text.h"

enum { FRACTION_BITS = 22, HALF = 1 << (FRACTION_BITS - 1), ROWS_PER_TASK = 16 };

static const char *const FILTER_NAMES[] = {"bilinear", "bicubic"};

const char *filter_name(Filter filter) { return FILTER_NAMES[filter]; }

bool filter_parse(Filter *filter, const char *name, Error *error) {
    for (*filter = 0; *filter < COUNT_OF(FILTER_NAMES); ++*filter)
        if (strcasecmp(name, FILTER_NAMES[*filter]) == 0)
            return true;
    return INVALID(error, "the filter is '%s', but must be bilinear or bicubic", name);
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
                (int32_t)lround(exact[k] / total * (1 << FRACTION_BITS));
        taps->spans[i] = span;
    }
    return true;
}

typedef struct {
    const Image *source, *target;
    Image narrowed; /* the source rows that the target needs, at the target's width */
    Taps x, y;
} Resampling;

static inline uint8_t to_byte(int32_t sum) { return (uint8_t)CLAMP(sum >> FRACTION_BITS, 0, 255); }

static inline void narrow_row(uint8_t *restrict to, const uint8_t *from, Taps taps, size_t width,
                              const size_t channels) {
    for (size_t x = 0; x < width; x++) {
        const int32_t *weight = taps.weights + x * taps.widest;
        int32_t sums[3] = {HALF, HALF, HALF};
        for (size_t k = taps.spans[x].begin; k < taps.spans[x].end; k++, weight++)
            for (size_t c = 0; c < channels; c++)
                sums[c] += from[k * channels + c] * *weight;
        for (size_t c = 0; c < channels; c++)
            *to++ = to_byte(sums[c]);
    }
}

static void narrow_rows(const void *job, size_t task, size_t thread) {
    (void)thread;
    const Resampling *r = job;
    const Image *to = &r->narrowed;
    for (size_t y = task * ROWS_PER_TASK; y < MIN((task + 1) * ROWS_PER_TASK, to->height); y++) {
        const uint8_t *from =
            r->source->pixels + (r->y.spans[0].begin + y) * r->source->width * to->channels;
        if (to->channels == 1)
            narrow_row(to->pixels + y * to->width, from, r->x, to->width, 1);
        else
            narrow_row(to->pixels + y * to->width * 3, from, r->x, to->width, 3);
    }
}

static void blend_rows(const void *job, size_t y, size_t thread) {
    enum { CHUNK = 1024 };
    (void)thread;
    const Resampling *r = job;
    size_t length = r->target->width * r->target->channels;
    Range span = r->y.spans[y];
    for (size_t begin = 0; begin < length; begin += CHUNK) {
        size_t count = MIN(length - begin, (size_t)CHUNK);
        int32_t sums[CHUNK];
        for (size_t i = 0; i < count; i++)
            sums[i] = HALF;
        for (size_t k = span.begin; k < span.end; k++) {
            const uint8_t *from = r->narrowed.pixels + (k - r->y.spans[0].begin) * length + begin;
            int32_t weight = r->y.weights[y * r->y.widest + k - span.begin];
            for (size_t i = 0; i < count; i++)
                sums[i] += from[i] * weight;
        }
        uint8_t *to = r->target->pixels + y * length + begin;
        for (size_t i = 0; i < count; i++)
            to[i] = to_byte(sums[i]);
    }
}

static bool resample_width_first(const Image *target, const Image *source, Framing y, Framing x,
                                 Filter filter, Workers *workers, Error *error) {
    Pool pool = {0};
    Resampling r = {source, target, *target};
    bool ok = plan_taps(&r.x, target->width, source->width, x, filter, &pool, error) &&
              plan_taps(&r.y, target->height, source->height, y, filter, &pool, error);
    if (ok) {
        r.narrowed.height = r.y.spans[target->height - 1].end - r.y.spans[0].begin;
        r.narrowed.pixels =
            pool_aligned(&pool, r.narrowed.height, target->width * target->channels, error);
        ok = r.narrowed.pixels != NULL;
    }
    if (ok) {
        workers_run(workers, narrow_rows, &r, divide_up(r.narrowed.height, ROWS_PER_TASK));
        workers_run(workers, blend_rows, &r, target->height);
    }
    pool_free(&pool);
    return ok;
}

/* Like Pillow, this shortens a very tall image first: else all of its rows would be widened. */
bool resample(const Image *target, const Image *source, Framing y, Framing x, Filter filter,
              Workers *workers, Error *error) {
    if (source->height <= 100 * source->width || y.scaled >= source->height)
        return resample_width_first(target, source, y, x, filter, workers, error);
    Image shortened = *target;
    shortened.width = source->width;
    shortened.pixels =
        memory_aligned(shortened.height * shortened.width * shortened.channels, error);
    bool ok = shortened.pixels &&
              resample_width_first(&shortened, source, y, (Framing){source->width, 0}, filter,
                                   workers, error) &&
              resample_width_first(target, &shortened, (Framing){target->height, 0}, x, filter,
                                   workers, error);
    free(shortened.pixels);
    return ok;
}
