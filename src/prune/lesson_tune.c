/* Chooses a lesson's rate and schedule by trying them on a small scale. */
#include "prune/lesson.h"

/* Of the lesson, for each trial. */
static const double TRIAL_SHARE = 0.04;

static const double FIRST_RATE = 1e-3, RATE_FACTOR = 3;

/* Where a ramp may end, as a share of the steps. The first is taken if there is no time to try. */
static const double RAMP_ENDS[] = {0.6, 0.3};

enum { FEWEST_TRIAL_STEPS = 15, FEWEST_RAMP_STEPS = 100, MASK_CHANGES = 50, MOST_RATE_TRIALS = 4 };

typedef struct {
    Classroom classroom;
    Buffer start; /* the sparse model's weights */
    size_t steps; /* of a trial */
} Tuning;

/* What the user set in steps of the whole lesson shrinks with it. */
static Ramp fit_ramp(Ramp ramp, double end, size_t steps, double scale) {
    ramp.begin_step = (size_t)(scale * (double)ramp.begin_step);
    size_t after = steps - MIN(ramp.begin_step, steps);
    ramp.end_step = ramp.end_step ? (size_t)(scale * (double)ramp.end_step)
                                  : ramp.begin_step + (size_t)(end * (double)after);
    size_t frequency = ramp.frequency ? (size_t)(scale * (double)ramp.frequency)
                                      : (ramp.end_step - ramp.begin_step) / MASK_CHANGES;
    ramp.frequency = MAX(frequency, 1);
    return ramp;
}

static void go_to_start(const Tuning *tuning, const Lesson *lesson) {
    const Subject *subject = tuning->classroom.tutor->subject;
    if (lesson->ramp.kind == RAMP_NONE)
        subject_restore(subject, &tuning->start);
    else
        subject_reset(subject);
}

static bool try_lesson(const Tuning *tuning, Lesson lesson, double ramp_end, double *grade,
                       Error *error) {
    Judge *judge = tuning->classroom.judge;
    lesson.ramp = fit_ramp(lesson.ramp, ramp_end, tuning->steps, TRIAL_SHARE);
    lesson.steps = tuning->steps;
    lesson.seconds = INFINITY;
    go_to_start(tuning, &lesson);
    Verdict verdict;
    if (!lesson_give(&tuning->classroom, &lesson, error) ||
        !judge_assess(judge, tuning->steps * tuning->classroom.tutor->batch / 4, &verdict, error))
        return false;
    *grade = lesson.has_diverged ? INFINITY : lesson_grade(judge, &verdict);
    return true;
}

/* Climbs from the first rate, up or else down, while that helps. */
static bool choose_rate(const Tuning *tuning, Lesson *lesson, double *best, Error *error) {
    double factor = RATE_FACTOR;
    for (int trial = 1; trial < MOST_RATE_TRIALS; trial++) {
        Lesson other = *lesson;
        double grade;
        other.rate *= factor;
        if (!try_lesson(tuning, other, *RAMP_ENDS, &grade, error))
            return false;
        if (grade < *best || (isinf(*best) && factor < 1)) {
            *lesson = other;
            *best = grade;
        } else if (trial == 1) {
            factor = 1 / RATE_FACTOR;
        } else {
            break;
        }
    }
    return true;
}

static bool choose_ramp(const Tuning *tuning, Lesson *lesson, double *end, double best,
                        Error *error) {
    Lesson other = *lesson;
    other.ramp.kind = RAMP_POLYNOMIAL;
    for (size_t i = lesson->ramp.kind == RAMP_POLYNOMIAL; i < COUNT_OF(RAMP_ENDS); i++) {
        double grade;
        if (!try_lesson(tuning, other, RAMP_ENDS[i], &grade, error))
            return false;
        if (grade < best)
            *lesson = other, *end = RAMP_ENDS[i], best = grade;
    }
    return true;
}

/* The first step also touches memory for the first time. No weight moves. */
static bool time_step(Tutor *tutor, double *seconds, Error *error) {
    enum { MOST_STEPS = 20 };
    Random random = {};
    double loss;
    int steps = 0;
    bool ok = tutor_step(tutor, &random, &loss, error);
    double start = clock_seconds();
    for (; ok && steps < MOST_STEPS && clock_seconds() - start < 1; steps++)
        ok = tutor_step(tutor, &random, &loss, error);
    *seconds = (clock_seconds() - start) / steps;
    return ok;
}

bool lesson_tune(const Classroom *classroom, Lesson *lesson, bool may_ramp, Error *error) {
    Tuning tuning = {*classroom};
    tuning.classroom.checkpoint = nullptr;
    tuning.classroom.note = (Span){};
    double start = clock_seconds(), step_seconds = 1, end = *RAMP_ENDS, grade = 0;
    bool ok = subject_keep(classroom->tutor->subject, &tuning.start, error) &&
              time_step(classroom->tutor, &step_seconds, error);
    tuning.steps =
        (size_t)(TRIAL_SHARE * fmin((double)lesson->steps, lesson->seconds / step_seconds));
    bool tries_rates = lesson->rate == 0 && tuning.steps >= FEWEST_TRIAL_STEPS;
    bool tries_ramps = (may_ramp || lesson->ramp.kind == RAMP_POLYNOMIAL) &&
                       lesson->ramp.end_step == 0 && tuning.steps >= FEWEST_RAMP_STEPS;
    /* Refitted weights are near their best already. */
    if (lesson->rate == 0)
        lesson->rate = FIRST_RATE * (lesson->ramp.kind == RAMP_NONE ? 1 : RATE_FACTOR);
    ok = ok &&
         (!(tries_rates || tries_ramps) || try_lesson(&tuning, *lesson, end, &grade, error)) &&
         (!tries_rates || choose_rate(&tuning, lesson, &grade, error)) &&
         (!tries_ramps || choose_ramp(&tuning, lesson, &end, grade, error));
    if (ok) {
        lesson->seconds = fmax(lesson->seconds - (clock_seconds() - start), step_seconds);
        double steps = fmin((double)lesson->steps, lesson->seconds / step_seconds);
        lesson->ramp = fit_ramp(lesson->ramp, end, (size_t)steps, 1);
        go_to_start(&tuning, lesson);
    }
    buffer_free(&tuning.start);
    return ok;
}
