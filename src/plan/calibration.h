/* Which lossy codecs each cut may use, as `cleave calibrate` measured on the user's data. */
#pragma once

#include "base/memory.h"

/* One codec at one tensor, which is the only one that crosses its cut. */
typedef struct {
    const char *tensor, *codec;
    double bytes;     /* the mean size when coded */
    double loss;      /* of top-1 accuracy, from 0 to 1 */
    double agreement; /* the share of inputs that kept their top class */
} Allowance;

typedef struct {
    Pool pool;
    const char *model; /* the digest of the model and recipe that were measured */
    double tolerance;  /* from 0 to 1 */
    size_t input_count;
    bool had_labels;
    Allowance *allowances; /* only those within the tolerance */
    size_t count;
} Calibration;

/* Fills a zeroed calibration, whose pool the caller frees even on failure. */
bool calibration_parse(Calibration *calibration, Span json, Error *error);

/* The caller frees it. Null if memory ran out. */
char *calibration_json(const Calibration *calibration);
