/* The profiler's measurements, kept as a CSV file that grows one network at a time. */
#pragma once

#include "predict/profile.h"

enum { FOLD_COUNT = 5 };

typedef struct {
    Description description;
    double seconds;
    size_t network; /* its steps stay in one fold, so that validation sees unknown networks */
} Sample;

typedef struct {
    FILE *file;
    Buffer storage;
    Sample *items;
    size_t count, next_network;
    double elapsed; /* seconds of measuring so far */
} Samples;

/* Reads what an earlier run of this machine left, and takes its clock rate into the profile. It
 * refuses a file that holds anything else. Close it even on failure. */
bool samples_open(Samples *samples, const char *path, Profile *profile, Error *error);
void samples_close(Samples *samples);

bool samples_add(Samples *samples, const Sample *sample, const Profile *profile, const char *state,
                 Error *error);
bool samples_flush(Samples *samples, Error *error);

static inline double sample_target(const Sample *sample) {
    return log(sample->seconds / sample->description.seconds);
}
