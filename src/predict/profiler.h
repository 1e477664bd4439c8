/* Measures this machine, and fits the predictors. */
#pragma once

#include "predict/samples.h"

/* Times one more random network, under a system state of its own, and adds its steps. `calm` is the
 * state without the profiler. */
bool profiler_measure(Samples *samples, const Profile *profile, SystemState calm, Error *error);

/* For each type of layer with enough samples: cross-validates every family, and keeps the best. */
bool profiler_fit(Profile *profile, const Samples *samples, Error *error);
