/* What the user asks of a plan, checked and with its files read. */
#pragma once

#include "cleave/edge.h"
#include "net/manifest.h"
#include "plan/calibration.h"
#include "plan/problem.h"
#include "predict/profile.h"

typedef struct {
    const Model *model;
    Goal goal;
    bool keeps_input_local;
    double priority, drop_after_seconds, expected_requests;
    Calibration calibration;
    pthread_mutex_t manifest_lock;
    Manifest manifest;    /* see terms_manifest */
    Profile device, edge; /* the server's has no cores until it is known */
    size_t device_threads, edge_threads;
} Terms;

/* The caller holds the model's weights, and frees the terms even on failure. */
bool terms_read(Terms *terms, const Model *model, size_t threads,
                const cleave_edge_options *options, Error *error);
void terms_free(Terms *terms);

/* Made when it is first needed, because it hashes every weight. Any thread may ask. */
const Manifest *terms_manifest(Terms *terms, Workers *workers, Error *error);
