#include "prune/judge.h"

#include <stdlib.h>

#include "base/clock.h"
#include "graph/number.h"

static bool run_example(const Judge *judge, Runner *runner, size_t index, Error *error) {
    Feed *feed = judge->feed;
    index += feed->held_out.begin;
    return feed_load(feed, index, error) &&
           (runner_run(runner, feed->values, &(Meter){}, error) ||
            FAIL_IN(error, "%s", feed->source->name(feed->source->state, index)));
}

static bool add_exhibit(Judge *judge, Error *error) {
    const Feed *feed = judge->feed;
    IdList outputs = judge->subject->network.outputs;
    size_t index = feed->held_out.begin + judge->count;
    Exhibit *exhibit = &judge->exhibits[judge->count++];
    if (!(exhibit->outputs = POOL_NEW(&judge->pool, Tensor, outputs.count, error)))
        return false;
    for (size_t i = 0; i < outputs.count; i++) {
        const Tensor *output = &feed->values[outputs.ids[i]];
        Tensor *copy = &exhibit->outputs[i];
        *copy = (Tensor){CLEAVE_FLOAT32, output->shape};
        if (!(copy->data = pool_aligned(&judge->pool, tensor_bytes(copy), 1, error)))
            return false;
        tensor_convert(copy, output);
    }
    if (!judge->is_classifier)
        return true;
    const Tensor *scores = &exhibit->outputs[judge->scores_output];
    exhibit->reference = (Reference){*scores, scores_odds(scores), feed->source->labels[index]};
    return baseline_add(&judge->baseline, &exhibit->reference, error) ||
           FAIL_IN(error, "%s", feed->source->name(feed->source->state, index));
}

/* Beside its scores, a classifier may give only whole numbers, such as the class itself. */
static void find_scores(Judge *judge) {
    IdList outputs = judge->subject->network.outputs;
    size_t reals = 0;
    for (size_t i = 0; i < outputs.count; i++) {
        const Tensor *output = &judge->feed->values[outputs.ids[i]];
        if (!type_is_real(output->type))
            continue;
        judge->is_classifier = ++reals == 1 && tensor_is_scores(output);
        judge->scores_output = i;
    }
}

bool judge_start(Judge *judge, Subject *subject, Feed *feed, JudgeLimits limits, Error *error) {
    *judge = (Judge){subject, feed};
    size_t count = range_size(feed->held_out);
    Runner *runner = runner_create(subject->dense, subject->workers, subject->network.inputs,
                                   subject->network.outputs, error);
    bool ok = runner && (judge->exhibits = POOL_NEW(&judge->pool, Exhibit, count, error));
    double end = clock_seconds() + limits.seconds;
    for (size_t i = 0; ok && i < count && (i == 0 || judge->pool.bytes < limits.memory); i++) {
        if (i >= limits.fewest && clock_seconds() > end)
            break;
        ok = run_example(judge, runner, i, error);
        if (ok && i == 0)
            find_scores(judge);
        ok = ok && add_exhibit(judge, error);
    }
    runner_free(runner);
    return ok;
}

void judge_free(Judge *judge) { pool_free(&judge->pool); }

/* For one output, over many examples. */
typedef struct {
    double count, sum, squares, errors;
} Spread;

static void spread_add(Spread *spread, double right, double given) {
    if (!isfinite(right))
        return;
    spread->count++;
    spread->sum += right;
    spread->squares += right * right;
    spread->errors += isfinite(given) ? (given - right) * (given - right) : INFINITY;
}

/* An output that changed its size, as a list of boxes may, is taken for zeros. */
static void compare_outputs(Spread *spread, const Tensor *dense, const Tensor *sparse) {
    bool fits = shape_equal(&dense->shape, &sparse->shape);
    for (size_t i = 0, count = shape_count(&dense->shape); i < count; i++)
        spread_add(spread, ((const float *)dense->data)[i], fits ? tensor_real(sparse, i) : 0);
}

enum { MOST_RIVALS = 8 };

/* The few classes that a classifier's answer lies between. Accuracy depends only on how their
 * scores differ, while most of the scores, and of their error, belong to the others. */
typedef struct {
    size_t count;
    size_t classes[MOST_RIVALS];
} Rivals;

static Rivals rivals_of(const float *scores, size_t classes) {
    Rivals rivals = {};
    for (size_t c = 0; c < classes; c++) {
        size_t place = rivals.count;
        rivals.count += rivals.count < MOST_RIVALS;
        for (; place > 0 && scores[rivals.classes[place - 1]] < scores[c]; place--)
            if (place < MOST_RIVALS)
                rivals.classes[place] = rivals.classes[place - 1];
        if (place < MOST_RIVALS)
            rivals.classes[place] = c;
    }
    return rivals;
}

/* Takes the mean from one number for each rival. */
static void rivals_centre(const Rivals *rivals, double *numbers) {
    double sum = 0;
    for (size_t r = 0; r < rivals->count; r++)
        sum += numbers[r];
    for (size_t r = 0; r < rivals->count; r++)
        numbers[r] -= sum / (double)rivals->count;
}

static void compare_scores(Spread *spread, const Reference *reference, const Tensor *sparse) {
    const Tensor *both[] = {&reference->scores, sparse};
    Rivals rivals = rivals_of(reference->scores.data, shape_count(&reference->scores.shape));
    double logits[2][MOST_RIVALS];
    for (size_t m = 0; m < 2; m++) {
        for (size_t r = 0; r < rivals.count; r++) {
            double score = tensor_real(both[m], rivals.classes[r]);
            logits[m][r] = reference->odds.are_probabilities ? log(score + 1e-12) : score;
        }
        rivals_centre(&rivals, logits[m]);
    }
    for (size_t r = 0; r < rivals.count; r++)
        spread_add(spread, logits[0][r], logits[1][r]);
}

static double mean_distortion(const Spread *spreads, size_t count) {
    double sum = 0, outputs = 0;
    for (const Spread *spread = spreads; spread < spreads + count; spread++)
        if (spread->count > 0) {
            double variance = spread->squares - spread->sum * spread->sum / spread->count;
            sum += spread->errors / fmax(variance, 1e-9 * spread->squares + 1e-30);
            outputs++;
        }
    return sum / fmax(outputs, 1);
}

bool judge_assess(Judge *judge, size_t count, Verdict *verdict, Error *error) {
    const Subject *subject = judge->subject;
    IdList outputs = subject->network.outputs;
    const Tensor *values = judge->feed->values;
    Pool pool = {};
    Spread *spreads = POOL_NEW(&pool, Spread, outputs.count, error);
    Runner *runner = spreads ? runner_create(subject->sparse, subject->workers,
                                             subject->network.inputs, outputs, error)
                             : nullptr;
    Spread of_rivals = {};
    Tally tally = {};
    size_t labelled = 0, right = 0;
    bool ok = runner != nullptr;
    for (size_t e = 0; ok && e < MIN(count, judge->count); e++) {
        Exhibit *exhibit = &judge->exhibits[e];
        ok = run_example(judge, runner, e, error);
        for (size_t i = 0; ok && i < outputs.count; i++)
            if (type_is_real(values[outputs.ids[i]].type))
                compare_outputs(&spreads[i], &exhibit->outputs[i], &values[outputs.ids[i]]);
        if (!ok || !judge->is_classifier)
            continue;
        const Tensor *scores = &values[outputs.ids[judge->scores_output]];
        compare_scores(&of_rivals, &exhibit->reference, scores);
        tally_add(&tally, &exhibit->reference, scores);
        exhibit->top = scores_odds(scores).top;
        labelled += exhibit->reference.label >= 0;
        right += exhibit->reference.label == (int)exhibit->top;
    }
    double whole = ok ? mean_distortion(spreads, outputs.count) : 0;
    *verdict = (Verdict){whole, sqrt(whole)};
    if (ok && judge->is_classifier) {
        verdict->distortion = mean_distortion(&of_rivals, 1);
        verdict->agreement = (double)tally.agreed / (double)tally.count;
        verdict->accuracy = (double)right / (double)MAX(labelled, 1);
        verdict->loss = tally_loss(&tally, &judge->baseline);
    }
    runner_free(runner);
    pool_free(&pool);
    return ok;
}

static long examples_lost(const ClassLoss *loss) {
    return (long)loss->right_before - (long)loss->right_after;
}

/* By the share lost, but one slip in a class of one is not the worst. */
static int compare_losses(const void *a, const void *b) {
    const ClassLoss *x = a, *y = b;
    long order = examples_lost(y) * (long)(x->count + 4) - examples_lost(x) * (long)(y->count + 4);
    return order ? (order > 0) - (order < 0) : x->class_index < y->class_index ? -1 : 1;
}

bool judge_worst_classes(const Judge *judge, ClassLoss *worst, size_t room, size_t *count,
                         Error *error) {
    size_t classes = judge->baseline.class_count;
    Pool pool = {};
    ClassLoss *losses = POOL_NEW(&pool, ClassLoss, classes, error);
    for (size_t c = 0; losses && c < classes; c++)
        losses[c].class_index = c;
    for (size_t e = 0; losses && classes > 0 && e < judge->count; e++) {
        const Reference *reference = &judge->exhibits[e].reference;
        ClassLoss *loss =
            &losses[reference->label >= 0 ? (size_t)reference->label : reference->odds.top];
        loss->count++;
        loss->right_before += reference->odds.top == loss->class_index;
        loss->right_after += judge->exhibits[e].top == loss->class_index;
    }
    if (losses)
        qsort(losses, classes, sizeof *losses, compare_losses);
    for (*count = 0; losses && *count < MIN(room, classes) && examples_lost(&losses[*count]) > 0;
         ++*count)
        worst[*count] = losses[*count];
    pool_free(&pool);
    return losses != nullptr;
}
