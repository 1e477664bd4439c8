/* One run of training, with masks that may change by a schedule; and choosing its settings. */
#pragma once

#include "prune/pace.h"
#include "prune/tutor.h"

typedef struct {
    OptimizerKind optimizer;
    double rate;    /* the highest; it falls to zero along half a cosine */
    Ramp ramp;      /* of no kind if the masks are set already */
    bool is_global; /* the ramp has one threshold for all layers, and the first dose */
    /* It ends after the steps or the seconds, whichever come first. */
    size_t steps, steps_done;
    double seconds, seconds_done;
    Random random;
    bool has_diverged;
} Lesson;

typedef struct {
    Tutor *tutor;
    Judge *judge;
    Pace *pace;
    const Dose *doses;
    const char *checkpoint; /* or null */
    Span note;              /* that is saved in it, and holds the lesson */
    double checkpoint_seconds;
} Classroom;

/* Trains the sparse model from where it is. A lesson with steps done goes on with the optimiser as
 * it is. */
bool lesson_give(const Classroom *classroom, Lesson *lesson, Error *error);

/* Lower is better. */
double lesson_grade(const Judge *judge, const Verdict *verdict);

/* Fills in what `lesson` leaves at 0, by trying short lessons in a part of its time: the rate, and
 * the ramp's steps. With `may_ramp`, a ramp from the dense weights competes with the present masks.
 * The sparse model is then as the lesson should start. */
bool lesson_tune(const Classroom *classroom, Lesson *lesson, bool may_ramp, Error *error);
