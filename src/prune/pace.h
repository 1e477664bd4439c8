/* The time that the user allows, and telling them how it is spent. */
#pragma once

#include "base/clock.h"
#include "base/text.h"

typedef struct {
    double start, seconds; /* the second may be infinite */
    double last_told;
    /* Or null. `share` is of the stage, and negative for a remark that stands alone. */
    void (*tell)(const char *stage, double share, double seconds_left);
} Pace;

static inline double pace_left(const Pace *pace) {
    return pace->start + pace->seconds - clock_seconds();
}

static inline void pace_remark(const Pace *pace, const char *remark) {
    if (pace->tell)
        pace->tell(remark, -1, pace_left(pace));
}

static inline void pace_tell(Pace *pace, const char *stage, double share) {
    enum { SECONDS_BETWEEN = 10 };
    if (!pace->tell || clock_seconds() - pace->last_told < SECONDS_BETWEEN)
        return;
    pace->last_told = clock_seconds();
    pace->tell(stage, share, pace_left(pace));
}
