/* Running images as horizontal strips, each on one thread and in that thread's own memory.
 *
 * Cores hand cache lines to each other far more slowly than a sparse layer computes them. With
 * strips, only the rows at their edges ever move. And where a layer widens a tensor for one reader,
 * both run strip by strip, so the wide tensor never leaves the cache. */
#pragma once

#include "engine/schedule.h"

/* How one step is divided. */
typedef struct {
    size_t count; /* 0 if it runs whole */
    int reader; /* the step whose needs set its rows, overlaps included; or NONE for even shares */
} Striping;

/* One for each step. */
Striping *strips_choose(const Schedule *schedule, const Analysis *analysis, Pool *pool,
                        Error *error);

/* The rows that a step computes in one strip: of its input if it averages them, or of its output.
 */
Range strip_rows(const Schedule *schedule, const Striping *stripings, int step, size_t strip);
