/* What a family of regressors provides. All of it works on standardised features and targets.
 *
 * What a family has learnt is a few lists of numbers, so that one piece of code stores them all. */
#pragma once

#include <math.h>

#include "base/random.h"
#include "base/sizes.h"
#include "predict/regressor.h"

enum { MAX_LISTS = 5 };

typedef struct {
    size_t width;
    Buffer lists[MAX_LISTS]; /* of doubles */
} Fit;

/* A list is stored as whole multiples of 1 / resolution. Those are short, parse quickly, and
 * survive however JSON is printed. */
#define WHOLE 1.0
#define COARSE 1e4
#define FINE 1e7

/* The meaning of a fit's lists. Families that predict in the same way share a form. */
typedef struct {
    struct {
        const char *name; /* Null past the last */
        double resolution;
    } lists[MAX_LISTS];
    /* Whether predicting is safe with lists that came from outside. */
    bool (*check)(const Fit *fit, Error *error);
    double (*predict)(const Fit *fit, const double *features);
} Form;

extern const Form form_linear, form_kernel, form_neighbours, form_tree_sum, form_tree_median,
    form_network;

/* Appends to the lists of an empty fit. The caller frees `scratch`, and the fit on failure. */
typedef bool Fitter(Fit *fit, const Dataset *data, Pool *scratch, Error *error);

Fitter fit_lr, fit_ransac, fit_krr, fit_knn, fit_dt, fit_svm, fit_rf, fit_adaboost, fit_gbrt,
    fit_ann;

static inline double *fit_list(const Fit *fit, size_t list) {
    return (double *)fit->lists[list].data;
}

static inline size_t fit_length(const Fit *fit, size_t list) {
    return fit->lists[list].size / sizeof(double);
}

static inline bool fit_append(Fit *fit, size_t list, const double *numbers, size_t count,
                              Error *error) {
    return buffer_append(&fit->lists[list], numbers, count * sizeof(double), error);
}

static inline bool fit_expect_length(const Fit *fit, const Form *form, size_t list, size_t length,
                                     Error *error) {
    return fit_length(fit, list) == length ||
           INVALID(error, "'%s' has %zu numbers instead of %zu", form->lists[list].name,
                   fit_length(fit, list), length);
}

static inline const double *dataset_row(const Dataset *data, size_t sample) {
    return data->features + sample * data->width;
}

/* Several sums, which the compiler may keep in vectors. */
static inline double dot_product(const double *a, const double *b, size_t count) {
    enum { SUMS = 4 };
    double sums[SUMS] = {};
    for (; count >= SUMS; count -= SUMS, a += SUMS, b += SUMS)
        for (size_t i = 0; i < SUMS; i++)
            sums[i] += a[i] * b[i];
    double sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static inline double squared_distance(const double *a, const double *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (a[i] - b[i]) * (a[i] - b[i]);
    return sum;
}
