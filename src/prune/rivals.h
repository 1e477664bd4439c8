/* The few classes that a classifier's answer lies between. Accuracy depends only on how their
 * scores differ, while most of the scores, and of their error, belong to the others. */
#pragma once

#include <stddef.h>

enum { MOST_RIVALS = 8 };

typedef struct {
    size_t count;
    size_t classes[MOST_RIVALS];
} Rivals;

Rivals rivals_of(const float *scores, size_t classes);

/* Takes the mean from one number for each rival. */
void rivals_centre(const Rivals *rivals, double *numbers);
