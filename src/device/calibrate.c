/* The model runs as a chain of stages, one from each cut to the next. So every layer is compiled
 * once, whereas a runner for the rest of the model at each cut would repeat the late ones. */
#include "device/calibrate.h"

#include <stdlib.h>

#include "data/accuracy.h"
#include "device/calibrate_cuts.h"
#include "engine/runner.h"
#include "net/manifest.h"

typedef struct {
    Tally tally;
    double bytes;
    bool has_failed;
} Trial;

typedef struct {
    Runner *runner;
    Trial trials[CODEC_COUNT]; /* of the tensor that the stage starts from */
} Stage;

struct Calibrator {
    Model *model;
    Workers *workers;
    double tolerance;
    size_t input_count;
    Pool pool;
    Tensor *values;
    Runner *to_first_cut; /* Null unless the inputs are images */
    IdList cuts;
    Stage *stages; /* one for each cut */
    Baseline baseline;
    Coder coder;
    Buffer coded, decoded, scores;
};

void calibrator_free(Calibrator *calibrator) {
    if (!calibrator)
        return;
    for (size_t i = 0; calibrator->stages && i < calibrator->cuts.count; i++)
        runner_free(calibrator->stages[i].runner);
    runner_free(calibrator->to_first_cut);
    workers_free(calibrator->workers);
    coder_free(&calibrator->coder);
    buffer_free(&calibrator->coded);
    buffer_free(&calibrator->decoded);
    buffer_free(&calibrator->scores);
    pool_free(&calibrator->pool);
    free(calibrator);
}

static bool check_request(const Graph *graph, double tolerance, size_t input_count, Error *error) {
    if (graph->inputs.count != 1 || graph->outputs.count != 1)
        return UNSUPPORTED(error,
                           "the model is not a classifier with one input and one output: it has "
                           "%zu and %zu",
                           graph->inputs.count, graph->outputs.count);
    if (!(tolerance > 0 && tolerance <= 1))
        return FAIL(error, CLEAVE_ERROR_USAGE, "the tolerance must be above 0%% and at most 100%%");
    return (double)input_count >= loss_fewest_inputs(tolerance) ||
           INVALID(error, "too few inputs: showing a loss within %g%% takes at least %.0f, not %zu",
                   100 * tolerance, loss_fewest_inputs(tolerance), input_count);
}

Calibrator *calibrator_create(Model *model, int threads, double tolerance, size_t input_count,
                              Error *error) {
    Calibrator *calibrator = check_request(&model->graph, tolerance, input_count, error)
                                 ? memory_aligned(sizeof *calibrator, error)
                                 : nullptr;
    if (!calibrator)
        return nullptr;
    *calibrator = (Calibrator){model, workers_create(threads, error), tolerance, input_count};
    calibrator->values = POOL_NEW(&calibrator->pool, Tensor, model->graph.value_count, error);
    if (calibrator->workers && calibrator->values)
        return calibrator;
    calibrator_free(calibrator);
    return nullptr;
}

static bool bind_input(Calibrator *calibrator, const Tensor *input, bool is_image, Error *error) {
    const Model *model = calibrator->model;
    if (calibrator->stages && is_image != (calibrator->to_first_cut != nullptr))
        return INVALID(error, "the inputs mix images and .npy files");
    int id = is_image ? model->image_file : model->graph.inputs.ids[0];
    if (id == NONE) {
        *error = model->recipe_problem;
        return false;
    }
    calibrator->values[id] = *input;
    return value_accepts(&model->graph.values[id], input, error);
}

/* Only running the image layers tells the shape of the network's input. */
static bool find_cuts(Calibrator *calibrator, bool is_image, Error *error) {
    Model *model = calibrator->model;
    Runner *image_layers = is_image ? runner_create(model, nullptr, model_first_inputs(model),
                                                    model->graph.inputs, error)
                                    : nullptr;
    bool ok = (!is_image ||
               (image_layers && runner_run(image_layers, calibrator->values, &(Meter){}, error))) &&
              calibrate_find_cuts(&calibrator->cuts, model, calibrator->values, is_image,
                                  &calibrator->pool, error);
    runner_free(image_layers);
    return ok;
}

static bool create_stages(Calibrator *calibrator, bool is_image, Error *error) {
    Model *model = calibrator->model;
    IdList cuts = calibrator->cuts;
    calibrator->stages = POOL_NEW(&calibrator->pool, Stage, cuts.count, error);
    bool ok = calibrator->stages != nullptr;
    for (size_t i = 0; ok && i < cuts.count; i++) {
        IdList next = i + 1 < cuts.count ? (IdList){&cuts.ids[i + 1], 1} : model->graph.outputs;
        ok = (calibrator->stages[i].runner = runner_create(model, calibrator->workers,
                                                           (IdList){&cuts.ids[i], 1}, next, error));
    }
    if (ok && is_image)
        ok = (calibrator->to_first_cut =
                  runner_create(model, calibrator->workers, model_first_inputs(model),
                                (IdList){cuts.ids, 1}, error));
    return ok;
}

/* The model's output, or null. */
static const Tensor *run_from(Calibrator *calibrator, size_t cut, Error *error) {
    for (size_t i = cut; i < calibrator->cuts.count; i++)
        if (!runner_run(calibrator->stages[i].runner, calibrator->values, &(Meter){}, error))
            return nullptr;
    return &calibrator->values[calibrator->model->graph.outputs.ids[0]];
}

static bool run_unchanged(Calibrator *calibrator, Reference *reference, Error *error) {
    if (calibrator->to_first_cut &&
        !runner_run(calibrator->to_first_cut, calibrator->values, &(Meter){}, error))
        return false;
    const Tensor *output = run_from(calibrator, 0, error);
    if (!output)
        return false;
    if (output->type != CLEAVE_FLOAT32 || !tensor_is_scores(output))
        return UNSUPPORTED(error,
                           "the model is not a classifier: it gives %s %s, not one row of scores",
                           type_name(output->type), shape_text(&output->shape).text);
    calibrator->scores.size = 0;
    if (!buffer_append(&calibrator->scores, output->data, tensor_bytes(output), error))
        return false;
    reference->scores = (Tensor){output->type, output->shape, calibrator->scores.data};
    reference->odds = scores_odds(output);
    return baseline_add(&calibrator->baseline, reference, error);
}

static bool try_codec(Calibrator *calibrator, size_t cut, Codec codec, const Tensor *original,
                      const Reference *reference, Error *error) {
    Buffer *coded = &calibrator->coded, *decoded = &calibrator->decoded;
    Tensor *received = &calibrator->values[calibrator->cuts.ids[cut]];
    if (!buffer_resize(decoded, tensor_bytes(original), error))
        return false;
    *received = (Tensor){original->type, original->shape, decoded->data};
    if (!codec_encode(coded, &calibrator->coder, codec, original, error) ||
        !codec_decode(received, &calibrator->coder, codec, (Span){coded->data, coded->size}, error))
        return false;
    bool is_exact = memcmp(decoded->data, original->data, decoded->size) == 0;
    const Tensor *scores = is_exact ? &reference->scores : run_from(calibrator, cut, error);
    if (!scores)
        return false;
    Trial *trial = &calibrator->stages[cut].trials[codec];
    trial->bytes += (double)coded->size;
    tally_add(&trial->tally, reference, scores);
    trial->has_failed = tally_is_hopeless(&trial->tally, &calibrator->baseline,
                                          calibrator->input_count, calibrator->tolerance);
    return true;
}

/* From the finest. Those after one that has failed can no longer be allowed. */
static bool try_codecs(Calibrator *calibrator, size_t cut, const Reference *reference,
                       Error *error) {
    const Tensor original = calibrator->values[calibrator->cuts.ids[cut]];
    const Trial *trials = calibrator->stages[cut].trials;
    for (Codec codec = 0; codec < CODEC_COUNT && !trials[codec].has_failed; codec++)
        if (codec_is_lossy(codec) && codec_applies(codec, &original) &&
            !try_codec(calibrator, cut, codec, &original, reference, error))
            return false;
    return true;
}

bool calibrator_add(Calibrator *calibrator, const Tensor *input, bool is_image, int label,
                    Error *error) {
    Reference reference = {.label = label};
    bool ok = bind_input(calibrator, input, is_image, error) &&
              (calibrator->stages || (find_cuts(calibrator, is_image, error) &&
                                      create_stages(calibrator, is_image, error))) &&
              run_unchanged(calibrator, &reference, error);
    /* Backwards, because a trial overwrites the tensors at all later cuts. */
    for (size_t cut = calibrator->cuts.count; ok && cut-- > 0;)
        ok = try_codecs(calibrator, cut, &reference, error);
    return ok;
}

static size_t judge_cut(Finding *findings, const Calibrator *calibrator, size_t cut) {
    const char *tensor = calibrator->model->graph.values[calibrator->cuts.ids[cut]].name;
    size_t count = 0;
    bool is_allowed = true;
    for (Codec codec = 0; codec < CODEC_COUNT; codec++) {
        const Trial *trial = &calibrator->stages[cut].trials[codec];
        if (trial->tally.count == 0)
            continue;
        double inputs = (double)trial->tally.count;
        AccuracyLoss loss = tally_loss(&trial->tally, &calibrator->baseline);
        is_allowed &= !trial->has_failed && loss_is_within(loss, calibrator->tolerance);
        findings[count++] = (Finding){{tensor, codec_name(codec), trial->bytes / inputs, loss.mean,
                                       (double)trial->tally.agreed / inputs},
                                      loss.standard_error,
                                      trial->tally.count,
                                      is_allowed};
    }
    return count;
}

static const char *model_digest(const Calibrator *calibrator, Pool *pool, Error *error) {
    Manifest manifest = {};
    const char *digest = manifest_create(&manifest, calibrator->model, calibrator->workers, error)
                             ? pool_text(pool, manifest.digest.text, error)
                             : nullptr;
    manifest_free(&manifest);
    return digest;
}

bool calibrator_finish(Calibrator *calibrator, Calibration *calibration, Findings *findings,
                       Error *error) {
    const Baseline *baseline = &calibrator->baseline;
    Pool *pool = &calibration->pool;
    size_t most = calibrator->cuts.count * CODEC_COUNT, count = 0;
    Finding *items;
    if (!baseline_check(baseline, error) || !(items = POOL_NEW(pool, Finding, most, error)) ||
        !(calibration->allowances = POOL_NEW(pool, Allowance, most, error)) ||
        !(calibration->model = model_digest(calibrator, pool, error)))
        return false;
    calibration->tolerance = calibrator->tolerance;
    calibration->input_count = baseline->count;
    calibration->had_labels = baseline->labelled > 0;
    for (size_t cut = 0; cut < calibrator->cuts.count; cut++)
        count += judge_cut(items + count, calibrator, cut);
    for (size_t i = 0; i < count; i++)
        if (items[i].is_allowed)
            calibration->allowances[calibration->count++] = items[i].measured;
    *findings = (Findings){items, count, baseline->labelled, baseline_is_flat(baseline)};
    return true;
}
