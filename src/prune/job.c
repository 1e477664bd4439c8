#include "prune/job.h"

#include <unistd.h>

#include "train/checkpoint.h"

/* How many examples a stage may take, if each costs that many requests of the dense model. */
typedef struct {
    double time_share, requests;
    size_t fewest, most;
} Allowance;

static const Allowance SURVEYING = {0.04, 4, 16, 1024}, PROBING = {0.03, 1, 4, 64},
                       REFITTING = {0.25, 6, 32, 8192}, CENTRING = {0.005, 4, 8, 48};

/* More would only learn the examples by heart. */
enum { MOST_EPOCHS = 200, MOST_VARIATIONS = 8 };

static size_t examples_for(const Job *job, Allowance allowance, size_t repeats) {
    double count = allowance.time_share * job->pace.seconds /
                   (allowance.requests * job->request_seconds * (double)repeats);
    count = CLAMP(count, (double)allowance.fewest, (double)allowance.most);
    return MIN((size_t)count,
               range_size(job->feed.fitting) * (feed_can_vary(&job->feed) ? MOST_VARIATIONS : 1));
}

static bool write_menu(Job *job, Error *error) {
    const PruneSettings *settings = job->settings;
    Menu *menu = &job->menu;
    bool is_for_speed = settings->goal != PRUNE_TO_SPARSITY;
    *menu = (Menu){&job->subject, is_for_speed ? &job->target : nullptr, {settings->pattern}, 1};
    if (settings->pattern.block == 0) {
        menu->patterns[0].block = 1;
        if (is_for_speed)
            menu->patterns[menu->pattern_count++].block = SPARSE_BLOCK_ROWS;
    }
    if (!job->has_examples || settings->is_magnitude_only)
        return menu_write(menu, &job->refitter, job->has_examples ? &job->judge : nullptr,
                          (SurveyExamples){0, examples_for(job, PROBING, job->subject.layer_count)},
                          error);
    SurveyExamples examples = {examples_for(job, SURVEYING, 1),
                               examples_for(job, PROBING, job->subject.layer_count)};
    return menu_write(menu, &job->refitter, &job->judge, examples, error);
}

bool job_order(Job *job, Bound bound, double limit, Bill *bill, Error *error) {
    if (!(job->menu.harms || write_menu(job, error)) ||
        !menu_order(&job->menu, bound, limit, job->record->doses, bill, error))
        return false;
    job->record->harm = bill->harm;
    return true;
}

bool job_measure(Job *job, PruneMethod method, Attempt *attempt, Error *error) {
    const Subject *subject = &job->subject;
    Footprint dense, sparse;
    *attempt =
        (Attempt){method, subject_sparsity(subject, subject->sparse), .harm = job->record->harm};
    pace_tell(&job->pace, "measuring", 0);
    if (!timing_compare(subject, &job->target, &dense, &sparse, error))
        return false;
    attempt->speedup = method == METHOD_DENSE ? 1 : dense.seconds / sparse.seconds;
    return !job->has_examples || judge_assess(&job->judge, SIZE_MAX, &attempt->verdict, error);
}

bool job_attempt(Job *job, PruneMethod method, Error *error) {
    Record *record = job->record;
    record->attempt_count = MIN(record->attempt_count + 1, MOST_ATTEMPTS);
    return job_measure(job, method, &record->attempts[record->attempt_count - 1], error);
}

static Classroom classroom_of(Job *job) {
    return (Classroom){&job->tutor,
                       &job->judge,
                       &job->pace,
                       job->record->doses,
                       job->settings->checkpoint,
                       {job->record, job->record_bytes},
                       job->settings->checkpoint_seconds};
}

static bool train(Job *job, Error *error) {
    Classroom classroom = classroom_of(job);
    Lesson *lesson = &job->record->lesson;
    job->record->seconds_spent = clock_seconds() - job->pace.start - lesson->seconds_done;
    job->has_trained = true;
    /* Where the user chose nothing of the training, the refitted model is there to go back to. */
    const Lesson *asked = &job->settings->lesson;
    bool may_diverge = asked->rate == 0 && asked->ramp.kind == RAMP_NONE;
    return lesson_give(&classroom, lesson, error) &&
           (!lesson->has_diverged || may_diverge ||
            INVALID(error, "training diverged after %zu steps: give a --rate below %g",
                    lesson->steps_done, lesson->rate)) &&
           job_attempt(job, METHOD_TRAINED, error);
}

static bool find_means(Job *job, Error *error) {
    return refit_find_means(&job->refitter, examples_for(job, CENTRING, 1), error);
}

static bool plan_lesson(Job *job, double seconds, Error *error) {
    const PruneSettings *settings = job->settings;
    Lesson *lesson = &job->record->lesson;
    double earlier_rate = lesson->rate;
    *lesson = settings->lesson;
    lesson->rate = lesson->rate ? lesson->rate : earlier_rate;
    lesson->seconds = seconds;
    lesson->is_global = settings->scope == SCOPE_GLOBAL;
    if (lesson->steps == 0)
        lesson->steps = divide_up(MOST_EPOCHS * range_size(job->feed.fitting), job->tutor.batch);
    Classroom classroom = classroom_of(job);
    return find_means(job, error) &&
           lesson_tune(&classroom, lesson, lesson->ramp.kind == RAMP_NONE, error);
}

static bool refit(Job *job, Error *error) {
    return refit_layers(&job->refitter, job->record->doses, examples_for(job, REFITTING, 1),
                        error) &&
           job_attempt(job, METHOD_REFIT, error);
}

static bool training_did_harm(const Job *job) {
    const Attempt *trained = job_last_attempt(job), *before = trained - 1;
    return before->method == METHOD_REFIT &&
           (job->record->lesson.has_diverged || lesson_grade(&job->judge, &trained->verdict) >
                                                    lesson_grade(&job->judge, &before->verdict));
}

/* Training that does no good is undone. */
static bool train_after_refit(Job *job, double seconds, Error *error) {
    Attempt refitted = *job_last_attempt(job);
    Buffer kept = {};
    bool ok = subject_keep(&job->subject, &kept, error) && plan_lesson(job, seconds, error) &&
              train(job, error);
    if (ok && training_did_harm(job)) {
        Attempt *last = &job->record->attempts[job->record->attempt_count - 1];
        subject_restore(&job->subject, &kept);
        last[-1] = *last;
        *last = refitted;
    }
    buffer_free(&kept);
    return ok;
}

bool job_prune(Job *job, double training_share, Error *error) {
    const PruneSettings *settings = job->settings;
    Subject *subject = &job->subject;
    const Dose *doses = job->record->doses;
    if (!job->has_examples || settings->is_magnitude_only) {
        subject_reset(subject);
        return (settings->scope == SCOPE_GLOBAL ? subject_mask_globally(subject, *doses, error)
                                                : subject_mask(subject, doses, 1, error)) &&
               job_attempt(job, METHOD_MAGNITUDE, error);
    }
    bool is_gradual = settings->lesson.ramp.kind != RAMP_NONE;
    if (!is_gradual && !refit(job, error))
        return false;
    /* The report needs a few more measurements. */
    double seconds = training_share * (pace_left(&job->pace) - 3 * job->measuring_seconds);
    if (is_gradual)
        return plan_lesson(job, fmax(seconds, job->request_seconds), error) && train(job, error);
    return !job->tutor.student || !(seconds > 0) || train_after_refit(job, seconds, error);
}

bool job_resume(Job *job, bool *has_resumed, Error *error) {
    const char *path = job->settings->checkpoint;
    Tutor *tutor = &job->tutor;
    *has_resumed = false;
    if (!tutor->student || !path || access(path, F_OK) != 0)
        return true;
    Record *saved = pool_array(&job->subject.pool, 1, job->record_bytes, error);
    if (!saved || !tutor_start_optimizer(tutor, job->settings->lesson.optimizer, error))
        return false;
    Error problem;
    if (!checkpoint_load(path, tutor->student, &tutor->optimizer, saved, job->record_bytes,
                         &problem) ||
        saved->fingerprint != job->record->fingerprint) {
        pace_remark(&job->pace,
                    "the checkpoint is of other work or damaged, so this starts afresh");
        subject_reset(&job->subject);
        return true;
    }
    *has_resumed = true;
    /* The time may have allowed another number of held-out examples. */
    saved->attempts[0] = job->record->attempts[0];
    job->record = saved;
    job->pace.start = clock_seconds() - saved->seconds_spent - saved->lesson.seconds_done;
    pace_remark(&job->pace, "resuming from the checkpoint");
    return find_means(job, error) && train(job, error) &&
           (!training_did_harm(job) || refit(job, error));
}
