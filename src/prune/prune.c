/* Sets a job up, and reports on it. */
#include <zlib.h>

#include "prune/job.h"

/* Of the time: for comparing latencies and for scoring, each time; for reading all examples, once.
 */
static const double TIMING_SHARE = 0.02, SCORING_SHARE = 0.03, CHECKING_SHARE = 0.1;
constexpr double LEAST_TIMING_SECONDS = 0.5;

/* Every input gets data, since requests are timed on them: the first example's, or else zeros. */
static bool take_shapes(Job *job, Error *error) {
    Subject *subject = &job->subject;
    const Graph *graph = &subject->dense->graph;
    if (!(subject->shapes = POOL_NEW(&subject->pool, Tensor, graph->value_count, error)) ||
        (job->has_examples && !feed_load(&job->feed, job->feed.fitting.begin, error)))
        return false;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        int id = graph->inputs.ids[i];
        Tensor *input = &subject->shapes[id];
        *input = (job->has_examples ? job->feed.values : job->settings->shapes)[id];
        size_t bytes = tensor_bytes(input);
        if (!(input->data = job->has_examples ? pool_copy(&subject->pool, input->data, bytes, error)
                                              : pool_array(&subject->pool, bytes, 1, error)))
            return false;
    }
    return timing_infer_shapes(subject, &job->target, error);
}

static bool find_target(Job *job, Error *error) {
    const PruneSettings *settings = job->settings;
    Profile here = {};
    bool ok = profile_this_machine(&here, error);
    bool is_here =
        ok && text_equal(profile_identity(&here).text, profile_identity(settings->profile).text);
    size_t threads = is_here || settings->threads ? workers_count(job->subject.workers)
                                                  : settings->profile->cores;
    job->target = (Target){settings->profile, threads, is_here,
                           fmax(TIMING_SHARE * settings->seconds, LEAST_TIMING_SECONDS)};
    profile_free(&here);
    return ok;
}

/* So that a damaged file ends the job now, and not an hour into it. */
static bool check_examples(Job *job, Error *error) {
    const ExampleSource *source = job->feed.source;
    size_t classes = job->judge.baseline.class_count;
    double end = clock_seconds() + CHECKING_SHARE * job->pace.seconds;
    for (size_t e = job->judge.count; e < source->count; e++) {
        pace_tell(&job->pace, "reading examples", (double)e / (double)source->count);
        if (clock_seconds() < end && !feed_load(&job->feed, e, error))
            return false;
        if (job->judge.is_classifier && source->labels[e] >= (int)classes)
            return INVALID(error, "%s: its label is %d, but the model's classes are 0 to %zu",
                           source->name(source->state, e), source->labels[e], classes - 1);
    }
    return true;
}

static bool check_loss_can_show(const Job *job, Error *error) {
    double tolerance = job->settings->amount, fewest = loss_fewest_inputs(tolerance);
    if (!job->judge.is_classifier)
        return UNSUPPORTED(error,
                           "a loss of top-1 needs a classifier, with one row of scores: give "
                           "--sparsity or --speedup, and read the output error");
    if ((double)job->judge.count < fewest)
        return INVALID(error,
                       "a loss of %g%% shows only on %.0f examples, and of these %zu only %zu are "
                       "held out: give %.0f",
                       100 * tolerance, fewest, job->feed.source->count, job->judge.count,
                       fewest * HELD_OUT_PERIOD);
    return baseline_check(&job->judge.baseline, error);
}

/* A step then takes about as long for a small model as for a large one. */
static size_t batch_for(const Job *job) {
    static const double STEP_MACS = 1e10;
    enum { SMALLEST = 8, LARGEST = 64 };
    size_t batch = SMALLEST;
    while (batch < LARGEST && 2 * (double)batch * job->subject.macs <= STEP_MACS)
        batch *= 2;
    return job->settings->batch ? job->settings->batch : MIN(batch, range_size(job->feed.fitting));
}

static bool hire_tutor(Job *job, Error *error) {
    if (job->settings->is_magnitude_only ||
        tutor_start(&job->tutor, &job->judge, batch_for(job), error))
        return true;
    tutor_free(&job->tutor);
    if (error->status != CLEAVE_ERROR_UNSUPPORTED || job->settings->lesson.ramp.kind != RAMP_NONE)
        return false;
    error_prefix(error, "the model will be refitted but not trained");
    pace_remark(&job->pace, error->message);
    return true;
}

static size_t pixels_of(const Subject *subject, const Prunable *layer) {
    const Node *node = &subject->dense->graph.nodes[layer->node];
    return shape_count(&subject->shapes[node->outputs.ids[0]].shape) / layer->shape.rows;
}

/* A network's last stage has features for single classes. To a fit, those of the classes that the
 * examples lack are noise, which it would filter out. */
static void spare_unseen_classes(const Job *job) {
    enum { EXAMPLES_PER_CLASS = 10 };
    const Subject *subject = &job->subject;
    size_t classes = job->judge.baseline.class_count, pixels = 1;
    if (!job->judge.is_classifier || range_size(job->feed.fitting) >= EXAMPLES_PER_CLASS * classes)
        return;
    for (size_t l = subject->layer_count; l-- > 0;) {
        Prunable *layer = &subject->layers[l];
        if (pixels > 1 && pixels_of(subject, layer) > pixels)
            break;
        pixels = MAX(pixels, pixels_of(subject, layer));
        layer->keeps_function = true;
        layer->can_refit &= l + 1 < subject->layer_count || layer->shape.rows != classes;
    }
}

/* While there is still time to stop, and mend the labels or the recipe. */
static void remark_on_labels(const Job *job) {
    const ExampleSource *source = job->feed.source;
    const Baseline *baseline = &job->judge.baseline;
    bool has_labels = false;
    for (size_t e = 0; e < source->count; e++)
        has_labels |= source->labels[e] >= 0;
    Error problem;
    if (has_labels && !job->judge.is_classifier)
        pace_remark(&job->pace, "the labels are not used: that needs a model that gives one row "
                                "of scores for each file");
    else if ((double)baseline->labelled >= loss_fewest_inputs(1) &&
             !baseline_check(baseline, &problem))
        pace_remark(&job->pace, problem.message);
}

static JudgeLimits judge_limits(const PruneSettings *settings) {
    /* With the fewest that can show a loss, its standard error would use up all of the goal. */
    enum { FEWEST = 250, LOSS_MARGIN = 5 };
    double for_loss =
        settings->goal == PRUNE_TO_LOSS ? LOSS_MARGIN * loss_fewest_inputs(settings->amount) : 0;
    return (JudgeLimits){settings->memory / 2, (size_t)CLAMP(for_loss, FEWEST, MOST_HELD_OUT),
                         SCORING_SHARE * settings->seconds};
}

static bool start_examples(Job *job, Error *error) {
    const PruneSettings *settings = job->settings;
    double start = clock_seconds();
    if (!judge_start(&job->judge, &job->subject, &job->feed, judge_limits(settings), error))
        return false;
    job->request_seconds = (clock_seconds() - start) / (double)job->judge.count;
    spare_unseen_classes(job);
    if (settings->goal == PRUNE_TO_LOSS && !check_loss_can_show(job, error))
        return false;
    remark_on_labels(job);
    return check_examples(job, error) && hire_tutor(job, error);
}

/* Nobody should believe that more was done than was. */
static void remark_on_layers(const Job *job) {
    const Subject *subject = &job->subject;
    const PruneSettings *settings = job->settings;
    size_t unfit = 0;
    for (size_t l = 0; l < subject->layer_count; l++)
        unfit += !subject->layers[l].can_refit;
    ShortText remarks[2] = {};
    if (subject->unprunable_count)
        text_append(remarks[0].text, sizeof *remarks,
                    "layers with quantised, computed or batched weights stay, uncounted: %zu",
                    subject->unprunable_count);
    if (unfit && job->has_examples && !settings->is_magnitude_only &&
        settings->lesson.ramp.kind == RAMP_NONE)
        text_append(remarks[1].text, sizeof *remarks,
                    "%zu of %zu layers cannot be refitted, and go by magnitude", unfit,
                    subject->layer_count);
    for (size_t i = 0; i < COUNT_OF(remarks); i++)
        if (*remarks[i].text)
            pace_remark(&job->pace, remarks[i].text);
}

static uint32_t add_text(uint32_t sum, const char *text) {
    return (uint32_t)crc32_z(sum, (const uint8_t *)text, strlen(text));
}

static uint32_t fingerprint(const Job *job) {
    const PruneSettings *settings = job->settings;
    const Lesson *lesson = &settings->lesson;
    const double numbers[] = {settings->goal,
                              settings->amount,
                              settings->scope,
                              settings->seconds,
                              (double)settings->pattern.block,
                              (double)settings->pattern.kept,
                              (double)settings->pattern.of,
                              (double)job->tutor.batch,
                              (double)job->subject.weight_count,
                              lesson->optimizer,
                              lesson->rate,
                              (double)lesson->steps,
                              (double)lesson->random.state,
                              lesson->ramp.kind,
                              lesson->ramp.initial,
                              lesson->ramp.power,
                              (double)lesson->ramp.begin_step,
                              (double)lesson->ramp.end_step,
                              (double)lesson->ramp.frequency};
    uint32_t sum = (uint32_t)crc32_z(0, (const uint8_t *)numbers, sizeof numbers);
    sum = add_text(add_text(sum, CLEAVE_VERSION), profile_identity(settings->profile).text);
    sum = add_text(sum, recipe_text(&job->subject.dense->recipe).text);
    const ExampleSource *source = job->feed.source;
    for (size_t e = 0; e < source->count; e++)
        sum = add_text(sum + (uint32_t)source->labels[e], source->name(source->state, e));
    for (size_t l = 0; l < job->subject.layer_count; l++) {
        const Tensor *weight =
            &job->subject.dense->graph.values[job->subject.layers[l].weight].tensor;
        sum = (uint32_t)crc32_z(sum, weight->data, tensor_bytes(weight));
    }
    return sum;
}

static bool start(Job *job, const ExampleSource *examples, Error *error) {
    const PruneSettings *settings = job->settings;
    Subject *subject = &job->subject;
    Refitter *refitter = &job->refitter;
    *refitter = (Refitter){subject, .pace = &job->pace, .memory = settings->memory};
    /* A class whose only example is held out suffers most. But a goal of loss needs the measure. */
    bool is_thrifty = settings->goal != PRUNE_TO_LOSS && !settings->is_magnitude_only;
    if (!(subject->workers = workers_create(settings->threads, error)) ||
        !find_target(job, error) ||
        !subject_start(subject, settings->included, settings->excluded, error) ||
        (examples && !feed_start(&job->feed, examples, subject, is_thrifty, error)))
        return false;
    remark_on_layers(job);
    if (!take_shapes(job, error) || !trail_start(&refitter->trail, subject, &job->feed, error) ||
        !algebra_start(&refitter->algebra, subject->dense->kernels, subject->workers,
                       &subject->pool, error) ||
        (examples && !start_examples(job, error)))
        return false;
    job->record_bytes = sizeof(Record) + subject->layer_count * sizeof(Dose);
    if (!(job->record = pool_array(&subject->pool, 1, job->record_bytes, error)))
        return false;
    job->record->fingerprint = job->tutor.student ? fingerprint(job) : 0;
    double before = clock_seconds();
    bool ok = job_attempt(job, METHOD_DENSE, error);
    job->measuring_seconds = clock_seconds() - before;
    return ok;
}

/* What the usual tool would have made of the same sparsity. */
static bool measure_baseline(Job *job, PruneReport *report, Error *error) {
    Subject *subject = &job->subject;
    Dose dose = {report->result.sparsity, job->settings->pattern};
    dose.pattern.block = MAX(dose.pattern.block, 1);
    Buffer kept = {};
    if (!job->has_examples || report->result.method == METHOD_MAGNITUDE)
        return true;
    bool ok = subject_keep(subject, &kept, error);
    if (ok) {
        subject_reset(subject);
        ok = subject_mask_globally(subject, dose, error) &&
             job_attempt(job, METHOD_MAGNITUDE, error);
        report->baseline = *job_last_attempt(job);
        subject_restore(subject, &kept);
    }
    buffer_free(&kept);
    return ok;
}

static bool report_on(Job *job, PruneReport *report, Error *error) {
    const Subject *subject = &job->subject;
    const Record *record = job->record;
    Judge *judge = &job->judge;
    if (!measure_baseline(job, report, error) ||
        !timing_compare(subject, &job->target, &report->before, &report->after, error) ||
        (judge->is_classifier && !(judge_assess(judge, SIZE_MAX, &report->result.verdict, error) &&
                                   judge_worst_classes(judge, report->worst, WORST_CLASSES,
                                                       &report->worst_count, error))) ||
        !(report->layers = POOL_NEW(&report->pool, PrunedLayer, subject->layer_count, error)))
        return false;
    /* The goal was judged by the attempt's own measurement, so the report gives no other. */
    report->after.seconds = report->before.seconds / report->result.speedup;
    for (size_t l = 0; l < subject->layer_count; l++) {
        const Prunable *layer = &subject->layers[l];
        report->layers[report->layer_count++] =
            (PrunedLayer){layer->node, matrix_count(layer->shape),
                          subject_layer_sparsity(subject->sparse, layer), record->doses[l].pattern};
    }
    memcpy(report->attempts, record->attempts, sizeof record->attempts);
    report->attempt_count = record->attempt_count;
    report->lesson = record->lesson;
    report->has_trained = job->has_trained;
    report->is_measured_here = job->target.is_here;
    report->threads = job->target.threads;
    report->is_classifier = judge->is_classifier;
    report->is_flat = judge->is_classifier && baseline_is_flat(&judge->baseline);
    report->fitting_count = job->settings->is_magnitude_only ? 0 : range_size(job->feed.fitting);
    report->held_out_count = judge->count;
    report->labelled_count = judge->baseline.labelled;
    return true;
}

bool prune_model(Model *dense, Model *sparse, const ExampleSource *examples,
                 const PruneSettings *settings, PruneReport *report, Error *error) {
    double now = clock_seconds();
    Job job = {settings,
               {dense, sparse},
               .pace = {now, settings->seconds, now, settings->tell},
               .has_examples = examples != nullptr};
    *report = (PruneReport){};
    bool ok = start(&job, examples, error) &&
              job_reach_goal(&job, &report->result, &report->miss, error) &&
              report_on(&job, report, error);
    tutor_free(&job.tutor);
    judge_free(&job.judge);
    feed_free(&job.feed);
    subject_free(&job.subject);
    workers_free(job.subject.workers);
    return ok;
}
