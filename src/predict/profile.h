/* What is known of one machine's speed: its kernels, and any predictors that were fitted on it. */
#pragma once

#include "base/file.h"
#include "predict/features.h"
#include "predict/regressor.h"

/* Cross-validated, in seconds and as a share. */
typedef struct {
    double mean_error, mean_relative_error;
} Score;

typedef struct {
    char type[sizeof((Description *)0)->type];
    size_t sample_count;
    Score scores[FAMILY_COUNT];
    Regressor *regressor; /* of the best family */
    /* Of each feature that it has seen, and last of the target. It never extrapolates: beyond these
     * only the kernel's own estimate grows. */
    double least[FEATURE_COUNT + 1], most[FEATURE_COUNT + 1];
} Predictor;

static inline double predictor_clamp(const Predictor *predictor, size_t index, double value) {
    return fmin(fmax(value, predictor->least[index]), predictor->most[index]);
}

/* Zeroed, it can be freed. */
typedef struct {
    char isa[16];
    Kernels tiles; /* only the sizes, so that another machine's programs can be planned here */
    size_t cores, l1_bytes, l2_bytes;
    double hertz; /* at which the kernels' estimates of cycles come true */
    Predictor *predictors;
    size_t predictor_count;
} Profile;

/* Without predictors. It takes a millisecond to time the kernels. */
bool profile_this_machine(Profile *profile, Error *error);

/* From a file; or, for null, the user's last profile if it is of this machine, or else a bare one.
 */
bool profile_open(Profile *profile, const char *path, Error *error);
bool profile_default_path(Path *path, Error *error);
bool profile_write(const Profile *profile, const char *path, Error *error);
void profile_free(Profile *profile);

json_t *profile_machine_json(const Profile *profile);
bool profile_read_machine(Profile *profile, json_t *json, Error *error);

/* The same for machines whose programs would be the same. */
ShortText profile_identity(const Profile *profile);

/* It points into the profile. */
Machine profile_machine(const Profile *profile, size_t threads);

double profile_predict(const Profile *profile, const Description *description);
