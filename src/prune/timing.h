/* How fast and how large the models are: measured here, or predicted for any machine. */
#pragma once

#include "predict/profile.h"
#include "prune/subject.h"

typedef struct {
    const Profile *profile;
    size_t threads;
    bool is_here;             /* the profile is of this machine, so times can be measured */
    double measuring_seconds; /* for one comparison; 0 is as long as it needs */
} Target;

typedef struct {
    double seconds;
    size_t weight_bytes, working_bytes;
} Footprint;

/* Fills the subject's shapes from those of its inputs, and counts a request's multiplications. */
bool timing_infer_shapes(Subject *subject, const Target *target, Error *error);

/* Of the dense and the sparse model. Measurements take turns, so that both see the same noise. */
bool timing_compare(const Subject *subject, const Target *target, Footprint *dense,
                    Footprint *sparse, Error *error);

/* What a request would take with those doses; `of_layer` is null or gets each layer's part. */
bool timing_predict(const Subject *subject, const Target *target, const Dose *doses,
                    double *seconds, double *of_layer, Error *error);
