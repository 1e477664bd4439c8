/* The search for the doses that meet each kind of goal. */
#include "prune/job.h"

#define MISS(miss, ...) error_set(miss, CLEAVE_ERROR_LIMIT, __VA_ARGS__)

static bool choose_for_sparsity(Job *job, Error *error) {
    const PruneSettings *settings = job->settings;
    Dose dose = {settings->amount, settings->pattern};
    dose.pattern.block = MAX(dose.pattern.block, 1);
    Bill bill;
    if (settings->scope == SCOPE_SEARCH && dose.sparsity <= 1 - 1.0 / MENU_LEVELS)
        return job_order(job, BOUND_COST, 1 - dose.sparsity, &bill, error);
    for (size_t l = 0; l < job->subject.layer_count; l++)
        job->record->doses[l] = dose;
    bool refits = job->has_examples && !settings->is_magnitude_only &&
                  settings->lesson.ramp.kind == RAMP_NONE;
    if (settings->scope != SCOPE_GLOBAL || !refits)
        return true;
    Subject *subject = &job->subject;
    if (!subject_mask_globally(subject, dose, error))
        return false;
    for (size_t l = 0; l < subject->layer_count; l++)
        job->record->doses[l].sparsity =
            subject_layer_sparsity(subject->sparse, &subject->layers[l]);
    return true;
}

/* Speed depends on where the zeros are and not on the other weights, so masks by magnitude show it
 * before any time goes into accuracy. */
static bool choose_for_speed(Job *job, bool *is_reachable, Error *error) {
    enum { MOST_TRIES = 8 };
    static const double MARGIN = 1.03, NEAR_ENOUGH = 1.04, LEAST_STEP = 1.02;
    Subject *subject = &job->subject;
    double wanted = job->settings->amount * (job->target.is_here ? MARGIN : 1);
    double aim = wanted, enough = INFINITY, too_little = 0, last_cost = 0;
    Bill bill;
    for (int tries = 0; tries < MOST_TRIES && enough > too_little * LEAST_STEP; tries++) {
        Footprint dense, sparse;
        if (!job_order(job, BOUND_COST, 1 / aim, &bill, error))
            return false;
        if (isinf(enough) && bill.cost == last_cost && bill.cost > 1 / aim)
            break;
        last_cost = bill.cost;
        subject_reset(subject);
        if (!subject_mask(subject, job->record->doses, 1, error) ||
            !timing_compare(subject, &job->target, &dense, &sparse, error))
            return false;
        double excess = dense.seconds / sparse.seconds / wanted;
        *(excess >= 1 ? &enough : &too_little) = aim;
        if (excess >= 1 && excess <= NEAR_ENOUGH)
            break;
        aim *= excess < 1 ? LEAST_STEP / excess : 1 / excess;
        if (aim <= too_little || aim >= enough)
            aim = sqrt(too_little * enough);
    }
    *is_reachable = isfinite(enough);
    return !*is_reachable || job_order(job, BOUND_COST, 1 / enough, &bill, error);
}

static bool reach_amount(Job *job, bool has_resumed, Error *miss, Error *error) {
    const PruneSettings *settings = job->settings;
    bool is_for_speed = settings->goal == PRUNE_TO_SPEEDUP, is_reachable = true;
    if (!has_resumed &&
        !((is_for_speed ? choose_for_speed(job, &is_reachable, error)
                        : choose_for_sparsity(job, error)) &&
          (is_reachable ? job_prune(job, 1, error) : job_attempt(job, METHOD_MAGNITUDE, error))))
        return false;
    const Attempt *result = job_last_attempt(job);
    if (!is_reachable)
        return FAIL(error, CLEAVE_ERROR_LIMIT,
                    "%gx is out of reach: at a sparsity of %.0f%% the model is %.2fx as fast",
                    settings->amount, 100 * result->sparsity, result->speedup);
    if (is_for_speed && result->speedup < settings->amount)
        MISS(miss, "the model is %.2fx as fast, not %gx", result->speedup, settings->amount);
    /* N:M falls short where the channels are no multiple of M. */
    if (!is_for_speed && !settings->pattern.of && result->sparsity < settings->amount - 1e-6)
        MISS(miss, "the sparsity is %.1f%%, not %g%%", 100 * result->sparsity,
             100 * settings->amount);
    return true;
}

/* The harm that should bring the loss and its margin just within the tolerance. Distortion is
 * measured well and accuracy badly, so all attempts vote on how the one follows the other. */
static double next_harm(const Job *job) {
    static const double AIMED_SHARE = 0.9, POWER = 0.8, MOST_CHANGE = 4;
    const Record *record = job->record;
    const Attempt *last = job_last_attempt(job);
    double tolerance = AIMED_SHARE * job->settings->amount, logarithms = 0, votes = 0;
    for (const Attempt *attempt = record->attempts + 1; attempt <= last; attempt++) {
        const Verdict *verdict = &attempt->verdict;
        double excess = (verdict->loss.mean + verdict->loss.standard_error) / tolerance;
        double weight = 1 / (1 + pow(log(excess), 2));
        logarithms += weight * (log(fmax(verdict->distortion, 1e-12)) - log(excess) / POWER);
        votes += weight;
    }
    double change = exp(logarithms / votes) / fmax(last->verdict.distortion, 1e-12);
    if (!loss_is_within(last->verdict.loss, job->settings->amount))
        change = fmin(change, AIMED_SHARE);
    return record->harm * CLAMP(change, 1 / MOST_CHANGE, MOST_CHANGE);
}

typedef struct {
    Attempt attempt;
    Buffer weights, record;
} Best;

static bool keep_if_best(const Job *job, Best *best, Error *error) {
    const Attempt *last = job_last_attempt(job);
    if (!loss_is_within(last->verdict.loss, job->settings->amount) ||
        last->harm <= best->attempt.harm)
        return true;
    best->attempt = *last;
    best->record.size = 0;
    return subject_keep(&job->subject, &best->weights, error) &&
           buffer_append(&best->record, job->record, job->record_bytes, error);
}

static void go_back_to(const Job *job, const Best *best) {
    const Record *then = (const Record *)best->record.data;
    subject_restore(&job->subject, &best->weights);
    job->record->lesson = then->lesson;
    memcpy(job->record->doses, then->doses, job->subject.layer_count * sizeof(Dose));
}

/* A first round without training finds the scale. A short one with training shows what that wins
 * back, and a long one uses it. Rounds without training follow, until one is within the loss. */
static bool search_loss(Job *job, Best *best, bool has_resumed, Error *error) {
    enum { MOST_ROUNDS = 8 };
    static const double TRAINING_SHARES[MOST_ROUNDS] = {0, 0.2, 0.92};
    static const double FIRST_HARM_PER_LOSS = 1.5, TRAINING_GAIN = 1.3;
    const PruneSettings *settings = job->settings;
    bool trains = job->tutor.student && !settings->is_magnitude_only;
    size_t planned = trains ? 3 : 5, round = has_resumed ? job->record->round + 1 : 0;
    if (has_resumed && !keep_if_best(job, best, error))
        return false;
    for (; round < MOST_ROUNDS; round++) {
        if (best->weights.data && (round >= planned || pace_left(&job->pace) < 0))
            break;
        double harm = round == 0 ? FIRST_HARM_PER_LOSS * settings->amount : next_harm(job);
        Bill bill;
        job->record->round = round;
        if (round >= planned || (trains && round == 1))
            harm *= round == 1 ? TRAINING_GAIN : 1 / TRAINING_GAIN;
        if (!job_order(job, BOUND_HARM, harm, &bill, error))
            return false;
        job->record->harm = harm;
        if (!job_prune(job, TRAINING_SHARES[round], error) || !keep_if_best(job, best, error))
            return false;
    }
    return true;
}

static bool reach_loss(Job *job, bool has_resumed, Attempt *result, Error *miss, Error *error) {
    Best best = {};
    bool ok = search_loss(job, &best, has_resumed, error);
    if (ok)
        *result = best.weights.data ? best.attempt : *job_last_attempt(job);
    if (ok && best.weights.data)
        go_back_to(job, &best);
    if (ok && (!best.weights.data || result->speedup <= 1 ||
               result->sparsity <= job->record->attempts->sparsity))
        MISS(miss, "no pruning that was tried makes the model faster and loses at most %g%%",
             100 * job->settings->amount);
    buffer_free(&best.weights);
    buffer_free(&best.record);
    return ok;
}

bool job_reach_goal(Job *job, Attempt *result, Error *miss, Error *error) {
    bool has_resumed;
    if (!job_resume(job, &has_resumed, error))
        return false;
    if (job->settings->goal == PRUNE_TO_LOSS)
        return reach_loss(job, has_resumed, result, miss, error);
    if (!reach_amount(job, has_resumed, miss, error))
        return false;
    *result = *job_last_attempt(job);
    return true;
}
