#include "base/statistics.h"
#include "predict/profiler.h"

enum { FEWEST_SAMPLES = 20 };

/* At a clock rate of 4 GHz; a slower machine fits fewer, to take no longer. */
static const double MOST_SAMPLES = 1200;

typedef struct {
    const Sample *sample;
    double priority;
} Pick;

typedef struct {
    const Samples *samples;
    Predictor *predictors;
    Error *errors;
    size_t most_samples;
} Fitting;

static int by_priority(const void *a, const void *b) {
    return compare_numbers(&((const Pick *)a)->priority, &((const Pick *)b)->priority);
}

/* Slow steps are most of a model's time. Steps under load are noisy, and must not drown the rest.
 */
static double importance(const Description *description) {
    return sqrt(description->seconds) * (description->features[FEATURE_LOAD] > 0 ? 0.25 : 1);
}

/* A random choice, weighted by importance. */
static size_t pick_samples(Pick *picks, const Fitting *fitting, const char *type) {
    unsigned short random[3] = {1, 2, 3};
    size_t count = 0;
    for (const Sample *s = fitting->samples->items;
         s < fitting->samples->items + fitting->samples->count; s++)
        if (text_equal(s->description.type, type))
            picks[count++] = (Pick){s, -log(1 - erand48(random)) / importance(&s->description)};
    qsort(picks, count, sizeof *picks, by_priority);
    return MIN(count, fitting->most_samples);
}

static Score score(const Pick *picks, const double *predictions, const Predictor *predictor) {
    Score total = {};
    for (size_t i = 0; i < predictor->sample_count; i++) {
        const Sample *sample = picks[i].sample;
        double predicted = sample->description.seconds *
                           exp(predictor_clamp(predictor, FEATURE_COUNT, predictions[i]));
        total.mean_error += fabs(predicted - sample->seconds) / (double)predictor->sample_count;
        total.mean_relative_error +=
            fabs(predicted / sample->seconds - 1) / (double)predictor->sample_count;
    }
    return total;
}

static bool fit(Predictor *predictor, const Fitting *fitting, Pool *pool, Error *error) {
    Pick *picks = POOL_NEW(pool, Pick, fitting->samples->count, error);
    size_t count = predictor->sample_count =
        picks ? pick_samples(picks, fitting, predictor->type) : 0;
    double *features = POOL_NEW(pool, double, count *FEATURE_COUNT, error);
    double *targets = POOL_NEW(pool, double, count, error),
           *predictions = POOL_NEW(pool, double, count, error);
    unsigned *folds = POOL_NEW(pool, unsigned, count, error), folds_seen = 0;
    if (!picks || !features || !targets || !predictions || !folds)
        return false;

    for (size_t i = 0; i < count; i++) {
        memcpy(features + i * FEATURE_COUNT, picks[i].sample->description.features,
               FEATURE_COUNT * sizeof(double));
        targets[i] = sample_target(picks[i].sample);
        folds_seen |= 1U << (folds[i] = (unsigned)(picks[i].sample->network % FOLD_COUNT));
        for (size_t k = 0; k <= FEATURE_COUNT; k++) {
            double value = k < FEATURE_COUNT ? features[i * FEATURE_COUNT + k] : targets[i];
            predictor->least[k] = i ? fmin(predictor->least[k], value) : value;
            predictor->most[k] = i ? fmax(predictor->most[k], value) : value;
        }
    }
    if (count < FEWEST_SAMPLES || __builtin_popcount(folds_seen) < 2)
        return true;
    Dataset data = {count, FEATURE_COUNT, features, targets};
    Family best = 0;
    for (Family family = 0; family < FAMILY_COUNT; family++) {
        if (!regressor_cross_validate(predictions, family, &data, folds, FOLD_COUNT, error))
            return false;
        Score *scores = predictor->scores;
        scores[family] = score(picks, predictions, predictor);
        if (scores[family].mean_error * scores[family].mean_relative_error <
            scores[best].mean_error * scores[best].mean_relative_error)
            best = family;
    }
    predictor->regressor = regressor_fit(best, &data, error);
    return predictor->regressor != nullptr;
}

static void fit_type(const void *job, size_t task, size_t) {
    const Fitting *fitting = job;
    Pool pool = {};
    if (fit(&fitting->predictors[task], fitting, &pool, &fitting->errors[task]))
        fitting->errors[task].status = CLEAVE_OK;
    pool_free(&pool);
}

static int by_type(const void *a, const void *b) {
    return strcmp(((const Predictor *)a)->type, ((const Predictor *)b)->type);
}

static size_t list_types(Predictor *predictors, size_t room, const Samples *samples) {
    size_t count = 0;
    for (const Sample *sample = samples->items; sample < samples->items + samples->count;
         sample++) {
        size_t i = 0;
        while (i < count && !text_equal(predictors[i].type, sample->description.type))
            i++;
        if (i == count && count < room)
            memcpy(predictors[count++].type, sample->description.type, sizeof predictors->type);
    }
    qsort(predictors, count, sizeof *predictors, by_type);
    return count;
}

bool profiler_fit(Profile *profile, const Samples *samples, Error *error) {
    enum { MOST_TYPES = 128 };
    Fitting fitting = {
        samples, profile->predictors = calloc(MOST_TYPES, sizeof(Predictor)),
        calloc(MOST_TYPES, sizeof(Error)),
        (size_t)(MOST_SAMPLES *
                 sqrt(fmin(profile->hertz / 4e9 * (double)profile->tiles.lanes / 16, 1)))};
    Workers *workers = workers_create(0, error);
    bool ok = workers && ((fitting.predictors && fitting.errors) || OUT_OF_MEMORY(error));
    size_t count = ok ? list_types(fitting.predictors, MOST_TYPES, samples) : 0;
    workers_run(workers, fit_type, &fitting, count);
    for (size_t i = 0; i < count; i++) {
        if (fitting.errors[i].status != CLEAVE_OK)
            ok = false, *error = fitting.errors[i];
        if (fitting.predictors[i].regressor)
            profile->predictors[profile->predictor_count++] = fitting.predictors[i];
    }
    workers_free(workers);
    free(fitting.errors);
    return ok;
}
