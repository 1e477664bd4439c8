/* Turns a float model into one with 8-bit weights and activations, as QuantizeLinear and
 * DequantizeLinear nodes around its own, and measures what that changes. */
#pragma once

#include "prune/judge.h"
#include "prune/timing.h"

typedef struct {
    const char *input_path, *output_path;
    NamePatterns excluded;
    Target target;
    bool has_narrow_weights;
} QuantizeSettings;

typedef struct {
    size_t layer_count;
    bool is_per_channel; /* older opsets have one scale for all of a layer's weights */
    size_t calibration_count, held_out_count, labelled_count;
    bool is_classifier;
    double accuracy_before; /* of the labelled examples */
    Verdict verdict;
    Footprint before, after;
    size_t file_bytes;
} QuantizeReport;

/* `model` was loaded from the input path. It writes the output only if all else has worked. */
bool quantize_model(Model *model, const ExampleSource *examples, const QuantizeSettings *settings,
                    QuantizeReport *report, Error *error);
