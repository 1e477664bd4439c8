#include "prune/lesson.h"

#include "train/checkpoint.h"

enum { WARM_UP_STEPS = 20 };

static double share_done(const Lesson *lesson) {
    return fmax((double)lesson->steps_done / (double)lesson->steps,
                lesson->seconds_done / lesson->seconds);
}

static float rate_now(const Lesson *lesson) {
    double warm_up = fmin(WARM_UP_STEPS, 1 + (double)lesson->steps / 4);
    return (float)(lesson->rate * fmin((double)(lesson->steps_done + 1) / warm_up, 1) *
                   (1 + cos(M_PI * share_done(lesson))) / 2);
}

static bool set_masks(const Classroom *classroom, const Lesson *lesson, double share,
                      Error *error) {
    Subject *subject = classroom->tutor->subject;
    const Dose *doses = classroom->doses;
    return share < 0 ||
           (lesson->is_global ? subject_mask_globally(
                                    subject, (Dose){share * doses->sparsity, doses->pattern}, error)
                              : subject_mask(subject, doses, share, error));
}

bool lesson_give(const Classroom *classroom, Lesson *lesson, Error *error) {
    Tutor *tutor = classroom->tutor;
    double start = clock_seconds() - lesson->seconds_done, saved = clock_seconds(), loss = 0;
    bool ok = lesson->steps_done > 0 || tutor_start_optimizer(tutor, lesson->optimizer, error);
    while (ok && share_done(lesson) < 1) {
        pace_tell(classroom->pace, classroom->note.data ? "training" : "trying settings",
                  share_done(lesson));
        ok = set_masks(classroom, lesson, ramp_share(&lesson->ramp, lesson->steps_done), error) &&
             tutor_step(tutor, &lesson->random, &loss, error);
        if (!ok || (lesson->has_diverged = !isfinite(loss)))
            break;
        tutor_descend(tutor, rate_now(lesson));
        lesson->steps_done++;
        lesson->seconds_done = clock_seconds() - start;
        if (classroom->checkpoint && clock_seconds() - saved > classroom->checkpoint_seconds) {
            ok = checkpoint_save(classroom->checkpoint, tutor->student, &tutor->optimizer,
                                 classroom->note, error);
            saved = clock_seconds();
        }
    }
    model_forget_packs(tutor->subject->sparse);
    /* Time may have run out before the ramp's end. */
    return ok && (lesson->ramp.kind == RAMP_NONE || lesson->has_diverged ||
                  set_masks(classroom, lesson, 1, error));
}

double lesson_grade(const Judge *judge, const Verdict *verdict) {
    /* With fewer, chance would decide. */
    enum { ENOUGH_LABELS = 1000 };
    return judge->baseline.labelled >= ENOUGH_LABELS ? 1 - verdict->accuracy : verdict->distortion;
}
