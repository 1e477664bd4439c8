/* cleave prune */
#include <unistd.h>

#include "cli/dataset.h"
#include "cli/pruning.h"
#include "graph/onnx_save.h"

enum { MOST_PRUNED_INPUTS = 8 };

/* A dataset as the pruner's examples. */
typedef struct {
    const Model *model;
    const char *folder;
    LabelledFiles dataset;
    Request request;
    Tensor file;
} ExampleFiles;

static bool load_example(void *state, size_t index, const Tensor **inputs, bool *is_image,
                         Error *error) {
    ExampleFiles *examples = state;
    Request *request = &examples->request;
    const Graph *graph = &examples->model->graph;
    InputFile files[MOST_PRUNED_INPUTS] = {examples->dataset.examples[index].file};
    Path paths[MOST_PRUNED_INPUTS];
    const char *name = path_name(files->path);
    for (size_t i = 1; i < request->count; i++) {
        if (!path_format(&paths[i], error, "%s/%s/%s", examples->folder,
                         graph->values[graph->inputs.ids[i]].name, name))
            return false;
        files[i].path = paths[i].text;
    }
    if (!request_load(request, files, error))
        return false;
    request_show_recipe(request, examples->model);
    examples->file =
        (Tensor){CLEAVE_UINT8, {1, {(int64_t)request->files->size}}, request->files->data};
    *is_image = request->is_image;
    *inputs = request->is_image ? &examples->file : request->tensors;
    return true;
}

static const char *example_name(void *state, size_t index) {
    return ((const ExampleFiles *)state)->dataset.examples[index].file.path;
}

/* A model with several inputs has a subfolder for each, with files of the same names. */
static bool open_examples(ExampleFiles *examples, ExampleSource *source, Options *options,
                          Error *error) {
    const Graph *graph = &examples->model->graph;
    size_t inputs = graph->inputs.count;
    Path first;
    if (inputs > MOST_PRUNED_INPUTS)
        return UNSUPPORTED(error, "--data is for models with up to %d inputs", MOST_PRUNED_INPUTS);
    if (inputs > 1 && !path_format(&first, error, "%s/%s", examples->folder,
                                   graph->values[graph->inputs.ids[0]].name))
        return false;
    if (!dataset_list(&examples->dataset, inputs > 1 ? first.text : examples->folder,
                      examples->model, &options->pool, error))
        return inputs > 1 &&
               FAIL_IN(error, "--data needs a subfolder for each of the model's inputs");
    size_t count = examples->dataset.count;
    int *labels = POOL_NEW(&options->pool, int, count, error);
    for (size_t i = 0; labels && i < count; i++)
        labels[i] = examples->dataset.examples[i].label;
    *source = (ExampleSource){count, labels, load_example, example_name, examples};
    return labels && dataset_check_kept(&examples->dataset, options, FLAG_OUTPUT, error) &&
           dataset_check_kept(&examples->dataset, options, FLAG_HTML, error) &&
           request_start(&examples->request, inputs, error);
}

static void tell(const char *stage, double share, double seconds_left) {
    ShortText left = {""};
    long seconds = isfinite(seconds_left) ? lround(fmax(seconds_left, 0)) : -1;
    if (seconds >= 0)
        text_append(left.text, sizeof left, "; %ld:%02ld left", seconds / 60, seconds % 60);
    if (share < 0)
        print_note("%s", stage);
    else
        print_note("%s: %.0f%%%s", stage, 100 * share, left.text);
}

/* A model that missed its goal may have taken an hour, so it is kept, under another name. */
static bool conclude(Outcome *outcome, const Options *options, Error *error) {
    const char *input = options->operands.items[0], *output = option_text(options, FLAG_OUTPUT);
    const char *name = path_name(output), *page = option_text(options, FLAG_HTML);
    const Error *miss = &outcome->report.miss;
    Path missed;
    if (miss->status != CLEAVE_OK) {
        if (!path_format(&missed, error, "%.*smissed-%s", (int)(name - output), output, name))
            return false;
        output = missed.text;
    }
    if (path_is_same_file(output, input)) {
        *error = *miss;
        return false;
    }
    outcome->bytes_before = (size_t)file_stamp(input).size;
    if (!onnx_save_model(&outcome->model->graph, input, output,
                         option_text(options, FLAG_SPARSE_INITIALIZERS), &outcome->bytes_after,
                         error) ||
        (page && !write_prune_page(outcome, page, error)))
        return false;
    if (!option_text(options, FLAG_JSON))
        print_prune_report(outcome);
    else if (!print_json(prune_report_json(outcome), error))
        return false;
    return miss->status == CLEAVE_OK ||
           FAIL(error, miss->status, "%s; the last try is in %s", miss->message, output);
}

static bool prune(Model *dense, Model *sparse, PruneSettings *settings, Options *options,
                  Error *error) {
    ExampleFiles examples = {dense, option_text(options, FLAG_DATA)};
    ExampleSource source;
    Outcome outcome = {sparse};
    Path checkpoint;
    settings->checkpoint = checkpoint.text;
    settings->tell = tell;
    bool ok =
        path_format(&checkpoint, error, "%s.checkpoint", option_text(options, FLAG_OUTPUT)) &&
        (examples.folder ? open_examples(&examples, &source, options, error)
                         : (settings->shapes = sample_shapes(dense, options, error)) != NULL) &&
        prune_model(dense, sparse, examples.folder ? &source : NULL, settings, &outcome.report,
                    error) &&
        conclude(&outcome, options, error);
    if (outcome.bytes_after > 0 && outcome.report.lesson.steps_done > 0)
        unlink(checkpoint.text);
    request_free(&examples.request);
    pool_free(&outcome.report.pool);
    return ok;
}

static bool run(Options *options, Error *error) {
    PruneSettings settings;
    Profile profile = {0};
    Model *dense = NULL, *sparse = NULL;
    bool ok = read_prune_settings(&settings, options, error) &&
              check_output(options, FLAG_OUTPUT, error) &&
              check_output(options, FLAG_HTML, error) &&
              check_not_overwritten(option_text(options, FLAG_OUTPUT), options, FLAG_HTML, error) &&
              profile_open(&profile, option_text(options, FLAG_PROFILE), error) &&
              (dense = open_model(options, error)) && (sparse = open_model(options, error));
    settings.profile = &profile;
    ok = ok && prune(dense, sparse, &settings, options, error);
    cleave_model_free(sparse);
    cleave_model_free(dense);
    profile_free(&profile);
    return ok;
}

static const Flag LISTED[] = {FLAG_SPARSITY,
                              FLAG_SPEEDUP,
                              FLAG_MAX_LOSS,
                              FLAG_BLOCK,
                              FLAG_PATTERN,
                              FLAG_SCOPE,
                              FLAG_INCLUDE,
                              FLAG_EXCLUDE,
                              FLAG_ONE_SHOT,
                              FLAG_SCHEDULE,
                              FLAG_INITIAL_SPARSITY,
                              FLAG_BEGIN_STEP,
                              FLAG_END_STEP,
                              FLAG_FREQUENCY,
                              FLAG_SCHEDULE_POWER,
                              FLAG_OPTIMIZER,
                              FLAG_RATE,
                              FLAG_BATCH,
                              FLAG_SEED,
                              FLAG_STEPS,
                              FLAG_CHECKPOINT_EVERY,
                              FLAG_SPARSE_INITIALIZERS,
                              FLAG_HELP};

const Command command_prune = {"prune",
                               "MODEL ",
                               "make a model smaller and faster, and measure what that costs",
                               "Sets weights to zero until the model has a --sparsity, is "
                               "--speedup times as fast, or is as fast\n"
                               "as it gets within --max-loss. With --data it refits and trains the "
                               "rest for --time (default: 10m),\n"
                               "and measures on a quarter of the examples that it holds out. "
                               "Labels are optional: a labels.tsv or\n"
                               "labels.csv, or a subfolder for each class. The --output is ONNX, "
                               "compressed if it ends in .zst.",
                               1,
                               1,
                               TAKES(FLAG_DATA) | TAKES(FLAG_TIME) | TAKES(FLAG_OUTPUT) |
                                   TAKES(FLAG_JSON) | TAKES(FLAG_HTML) | TAKES(FLAG_PROFILE) |
                                   TAKES(FLAG_MEMORY) | TAKES(FLAG_SHAPE) | TAKES(FLAG_THREADS) |
                                   TAKES(FLAG_LABELS) | RECIPE_FLAGS,
                               run,
                               LISTED};
