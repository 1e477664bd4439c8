/* The ten families of regressors that ITU-T F.748.20 names, behind one interface. */
#pragma once

#include <jansson.h>

#include "base/memory.h"

typedef enum {
    FAMILY_LR,
    FAMILY_RANSAC,
    FAMILY_KRR,
    FAMILY_KNN,
    FAMILY_DT,
    FAMILY_SVM,
    FAMILY_RF,
    FAMILY_ADABOOST,
    FAMILY_GBRT,
    FAMILY_ANN,
    FAMILY_COUNT
} Family;

/* "LR", "RANSAC", "KRR", "KNN", "DT", "SVM", "RF", "AdaBoost", "GBRT", "ANN". */
const char *family_name(Family family);

enum { MAX_FEATURES = 32 };

/* Finite numbers in any unit: fitting standardises them. */
typedef struct {
    size_t count, width;
    const double *features; /* a row for each sample */
    const double *targets;
} Dataset;

typedef struct Regressor Regressor;

/* Needs at least one sample. The same data gives the same regressor. Threads may fit at once. */
Regressor *regressor_fit(Family family, const Dataset *data, Error *error);
void regressor_free(Regressor *regressor);

Family regressor_family(const Regressor *regressor);
double regressor_predict(const Regressor *regressor, const double *features);

/* Null if memory ran out. */
json_t *regressor_json(const Regressor *regressor);

/* Takes nothing on trust. */
Regressor *regressor_from_json(const json_t *json, size_t width, Error *error);

/* Predicts each sample with a regressor that was fitted to the samples of all other folds. */
bool regressor_cross_validate(double *predictions, Family family, const Dataset *data,
                              const unsigned *fold_of, unsigned fold_count, Error *error);
