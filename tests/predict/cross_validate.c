/* Cross-validates every family of regressors, for bench/regressors.py.
 *
 * It reads a JSON list of samples, each [fold, target, feature...], and prints a JSON object with
 * each family's out-of-fold predictions. */
#include <stdio.h>

#include "base/sizes.h"
#include "predict/regressor.h"

enum { FOLD, TARGET, FIRST_FEATURE, MAX_FOLDS = 100 };

typedef struct {
    Dataset data;
    unsigned *fold_of;
    unsigned fold_count;
} Folds;

static bool read_samples(Folds *folds, const json_t *rows, Pool *pool, Error *error) {
    size_t count = json_array_size(rows), columns = json_array_size(json_array_get(rows, 0));
    if (columns <= FIRST_FEATURE)
        return INVALID(error, "expected a JSON list of [fold, target, feature...]");
    size_t width = columns - FIRST_FEATURE;
    double *features = pool_array(pool, count, width * sizeof(double), error);
    double *targets = POOL_NEW(pool, double, count, error);
    *folds = (Folds){{count, width, features, targets}, POOL_NEW(pool, unsigned, count, error)};
    if (!features || !targets || !folds->fold_of)
        return false;
    for (size_t i = 0; i < count; i++) {
        const json_t *row = json_array_get(rows, i);
        double fold = json_number_value(json_array_get(row, FOLD));
        if (json_array_size(row) != columns || fold < 0 || fold >= MAX_FOLDS)
            return INVALID(error, "sample %zu has the wrong length or fold", i);
        folds->fold_of[i] = (unsigned)fold;
        folds->fold_count = MAX(folds->fold_count, folds->fold_of[i] + 1);
        targets[i] = json_number_value(json_array_get(row, TARGET));
        for (size_t f = 0; f < width; f++)
            features[i * width + f] = json_number_value(json_array_get(row, FIRST_FEATURE + f));
    }
    return true;
}

static bool print_predictions(const Folds *folds, Pool *pool, Error *error) {
    double *predictions = POOL_NEW(pool, double, folds->data.count, error);
    for (Family family = 0; family < FAMILY_COUNT; family++) {
        if (!predictions || !regressor_cross_validate(predictions, family, &folds->data,
                                                      folds->fold_of, folds->fold_count, error))
            return false;
        printf("%s\"%s\": [", family == 0 ? "{" : ",\n", family_name(family));
        for (size_t i = 0; i < folds->data.count; i++)
            printf("%s%.17g", i == 0 ? "" : ", ", predictions[i]);
        printf("]");
    }
    printf("}\n");
    return true;
}

int main(void) {
    Error error;
    Pool pool = {};
    Folds folds;
    json_t *rows = json_loadf(stdin, 0, nullptr);
    bool ok = read_samples(&folds, rows, &pool, &error) && print_predictions(&folds, &pool, &error);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    json_decref(rows);
    pool_free(&pool);
    return !ok;
}
