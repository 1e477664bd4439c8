#include "data/accuracy.h"

#include <math.h>

enum { SMALLEST_SAMPLE = 30 };

/* On a scale from chance, at 0, to certainty, at 1. */
static const double LEAST_CONFIDENCE = 0.25, LEAST_ACCURACY = 0.1;

/* So that 100 inputs are enough for 1%, however that was rounded. */
static const double ROUNDING = 1e-9;

double loss_fewest_inputs(double tolerance) {
    return fmax(SMALLEST_SAMPLE, ceil(1 / tolerance - ROUNDING));
}

bool baseline_add(Baseline *baseline, const Reference *reference, Error *error) {
    size_t classes = shape_count(&reference->scores.shape), top = reference->odds.top;
    if (baseline->count == 0)
        *baseline = (Baseline){.class_count = classes, .first_top = top};
    if (classes != baseline->class_count)
        return UNSUPPORTED(error, "the model is not a classifier: its output changes size");
    if (!reference->odds.is_valid)
        return INVALID(error, "the model's scores are not finite");
    if (reference->label >= (int)classes)
        return INVALID(error, "its label is %d, but the model's classes are 0 to %zu",
                       reference->label, classes - 1);
    baseline->count++;
    baseline->labelled += reference->label >= 0;
    baseline->correct += reference->label == (int)top;
    baseline->confidence += odds_probability(&reference->odds, reference->odds.peak);
    baseline->top_varies |= top != baseline->first_top;
    return true;
}

static double above_chance(const Baseline *baseline, double sum, size_t count) {
    double chance = 1 / (double)baseline->class_count;
    return (sum / (double)count - chance) / (1 - chance);
}

bool baseline_is_flat(const Baseline *baseline) {
    return above_chance(baseline, baseline->confidence, baseline->count) < LEAST_CONFIDENCE;
}

bool baseline_check(const Baseline *baseline, Error *error) {
    if (!baseline->top_varies)
        return INVALID(error,
                       "the model puts every input in class %zu, so no loss could show: this "
                       "needs a classifier, its right recipe, and inputs of several classes",
                       baseline->first_top);
    if (baseline->labelled >= SMALLEST_SAMPLE &&
        above_chance(baseline, (double)baseline->correct, baseline->labelled) < LEAST_ACCURACY)
        return INVALID(error,
                       "the model gets only %zu of %zu labels right, so no loss could show: check "
                       "the labels and the recipe",
                       baseline->correct, baseline->labelled);
    return true;
}

static void moments_add(Moments *moments, double value) {
    moments->sum += value;
    moments->squares += value * value;
}

void tally_add(Tally *tally, const Reference *reference, const Tensor *scores) {
    const Odds *before = &reference->odds, after = scores_odds(scores);
    const float *original = reference->scores.data;
    bool agrees = after.is_valid && after.top == before->top;
    double if_flat = !agrees, estimated = odds_probability(before, before->peak);
    if (after.is_valid)
        estimated -= odds_probability(before, original[after.top]);
    if (reference->label >= 0)
        estimated = if_flat = (reference->label == (int)before->top) -
                              (after.is_valid && reference->label == (int)after.top);
    tally->count++;
    tally->agreed += agrees;
    moments_add(&tally->estimated, estimated);
    moments_add(&tally->if_flat, if_flat);
}

AccuracyLoss tally_loss(const Tally *tally, const Baseline *baseline) {
    Moments moments = baseline_is_flat(baseline) ? tally->if_flat : tally->estimated;
    double count = (double)tally->count, mean = moments.sum / count;
    /* A gain is luck. One more lost input is assumed, or a sample with none would claim certainty.
     */
    return (AccuracyLoss){fmax(mean, 0), sqrt(moments.squares - moments.sum * mean + 1) / count};
}

bool loss_is_within(AccuracyLoss loss, double tolerance) {
    return loss.mean + loss.standard_error <= tolerance * (1 + ROUNDING);
}

bool tally_is_hopeless(const Tally *tally, const Baseline *baseline, size_t total,
                       double tolerance) {
    if (tally->count < SMALLEST_SAMPLE)
        return false;
    AccuracyLoss now = tally_loss(tally, baseline);
    double share = (double)tally->count / (double)total;
    /* Squared deviations only add up, and so do losses unless a label can turn one into a gain. */
    AccuracyLoss at_best = {baseline->labelled ? 0 : now.mean * share, now.standard_error * share};
    return !loss_is_within(at_best, tolerance) || now.mean - 2 * now.standard_error > tolerance;
}
