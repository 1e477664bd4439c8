/* Measures what each lossy codec costs a classifier at each cut (docs/codecs.md). */
#pragma once

#include "engine/model.h"
#include "net/codec.h"
#include "plan/calibration.h"

typedef struct Calibrator Calibrator;

/* What was found for one codec at one tensor. */
typedef struct {
    Allowance measured;
    double standard_error; /* of the loss */
    size_t input_count;    /* fewer than all, if it failed early */
    bool is_allowed;
} Finding;

typedef struct {
    const Finding *items;
    size_t count, labelled_count;
    bool is_flat; /* so any change of class counted as a loss, for an input without a label */
} Findings;

/* For `input_count` inputs. The caller holds the model's weights until it frees the calibrator. */
Calibrator *calibrator_create(Model *model, int threads, double tolerance, size_t input_count,
                              Error *error);
void calibrator_free(Calibrator *calibrator);

/* Inputs come in random order, and are all image files, as bytes, or all tensors. `label` is the
 * right class, or NONE. */
bool calibrator_add(Calibrator *calibrator, const Tensor *input, bool is_image, int label,
                    Error *error);

/* Fills a zeroed calibration, in whose pool the findings lie too. Names are the model's own. */
bool calibrator_finish(Calibrator *calibrator, Calibration *calibration, Findings *findings,
                       Error *error);
