/* LR and RANSAC: a plane through all samples, or through those that agree with each other. */
#include "predict/regress_fit.h"
#include "predict/regress_solve.h"

enum { WEIGHTS }; /* one for each feature, and then the intercept */
enum { MAX_TERMS = MAX_FEATURES + 1, TRIALS = 100, TRIAL_SAMPLES_PER_TERM = 3 };

static const double RIDGE = 0.01, INLIER_DISTANCE = 0.5, LARGEST_TRIAL_SHARE = 0.8;

static double plane_at(const double *weights, const double *features, size_t width) {
    return dot_product(weights, features, width) + weights[width];
}

/* Centring the chosen samples keeps the ridge off the intercept. */
static void fit_plane(double *weights, const Dataset *data, const size_t *samples, size_t count) {
    size_t width = data->width;
    double centre[MAX_FEATURES] = {}, mean = 0, products[MAX_FEATURES * MAX_FEATURES] = {};
    for (size_t s = 0; s < count; s++) {
        mean += data->targets[samples[s]] / (double)count;
        for (size_t f = 0; f < width; f++)
            centre[f] += dataset_row(data, samples[s])[f] / (double)count;
    }
    for (size_t f = 0; f < width; f++)
        weights[f] = 0;
    for (size_t s = 0; s < count; s++) {
        double centred[MAX_FEATURES];
        for (size_t f = 0; f < width; f++) {
            centred[f] = dataset_row(data, samples[s])[f] - centre[f];
            weights[f] += centred[f] * (data->targets[samples[s]] - mean);
            for (size_t g = 0; g <= f; g++)
                products[f * width + g] += centred[f] * centred[g];
        }
    }
    solve_with_ridge(products, weights, width, RIDGE);
    weights[width] = mean - dot_product(weights, centre, width);
}

static bool append_plane(Fit *fit, const Dataset *data, const size_t *samples, size_t count,
                         Error *error) {
    double weights[MAX_TERMS];
    fit_plane(weights, data, samples, count);
    return fit_append(fit, WEIGHTS, weights, data->width + 1, error);
}

bool fit_lr(Fit *fit, const Dataset *data, Pool *scratch, Error *error) {
    size_t *samples = POOL_NEW(scratch, size_t, data->count, error);
    for (size_t i = 0; samples && i < data->count; i++)
        samples[i] = i;
    return samples && append_plane(fit, data, samples, data->count, error);
}

typedef struct {
    size_t *inliers, count;
    double squared_error;
} Consensus;

static void find_consensus(Consensus *consensus, const double *weights, const Dataset *data) {
    *consensus = (Consensus){consensus->inliers};
    for (size_t i = 0; i < data->count; i++) {
        double miss = plane_at(weights, dataset_row(data, i), data->width) - data->targets[i];
        if (fabs(miss) <= INLIER_DISTANCE) {
            consensus->inliers[consensus->count++] = i;
            consensus->squared_error += miss * miss;
        }
    }
}

bool fit_ransac(Fit *fit, const Dataset *data, Pool *scratch, Error *error) {
    size_t *order = POOL_NEW(scratch, size_t, data->count, error);
    Consensus best = {POOL_NEW(scratch, size_t, data->count, error)};
    Consensus latest = {POOL_NEW(scratch, size_t, data->count, error)};
    if (!order || !best.inliers || !latest.inliers)
        return false;
    /* A plane through the fewest samples that fix one would follow their noise. */
    size_t drawn = MIN((size_t)ceil(LARGEST_TRIAL_SHARE * (double)data->count),
                       TRIAL_SAMPLES_PER_TERM * (data->width + 1));
    Random random = {};
    for (int trial = 0; trial < TRIALS; trial++) {
        double weights[MAX_TERMS];
        random_order(&random, order, data->count);
        fit_plane(weights, data, order, drawn);
        find_consensus(&latest, weights, data);
        if (latest.count > best.count ||
            (latest.count == best.count && latest.squared_error < best.squared_error)) {
            Consensus beaten = best;
            best = latest;
            latest = beaten;
        }
    }
    return best.count > 0 ? append_plane(fit, data, best.inliers, best.count, error)
                          : fit_lr(fit, data, scratch, error);
}

static bool check_linear(const Fit *fit, Error *error) {
    return fit_expect_length(fit, &form_linear, WEIGHTS, fit->width + 1, error);
}

static double predict_linear(const Fit *fit, const double *features) {
    return plane_at(fit_list(fit, WEIGHTS), features, fit->width);
}

const Form form_linear = {{[WEIGHTS] = {"weights", FINE}}, check_linear, predict_linear};
