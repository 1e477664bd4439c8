/* cleave prune */
#include <unistd.h>

#include "cli/example_files.h"
#include "cli/pruning.h"
#include "graph/external_data.h"
#include "graph/onnx_file.h"
#include "graph/onnx_save.h"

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
    outcome->bytes_before = external_data_model_bytes(&outcome->model->graph, input);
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

static bool open_examples(ExampleFiles *examples, ExampleSource *source, Options *options,
                          Error *error) {
    if (!example_files_open(examples, source, options, error))
        return false;
    /* One such folder is most likely not meant as a class. */
    if (examples->dataset.classless_folders > 1)
        print_note("%zu subfolders are not named for a class, so their files have no label: name "
                   "them by index, or give the classes' names with --labels",
                   examples->dataset.classless_folders);
    return true;
}

static bool prune(Model *dense, Model *sparse, PruneSettings settings, Options *options,
                  Error *error) {
    ExampleFiles examples = {dense, option_text(options, FLAG_DATA)};
    ExampleSource source;
    const char *output = option_text(options, FLAG_OUTPUT);
    Outcome outcome = {sparse, settings.goal,
                       !onnx_name_is_compressed(output) &&
                           !option_text(options, FLAG_SPARSE_INITIALIZERS)};
    Path checkpoint;
    settings.checkpoint = checkpoint.text;
    settings.tell = tell;
    bool ok =
        path_format(&checkpoint, error, "%s.checkpoint", output) &&
        (examples.folder ? open_examples(&examples, &source, options, error)
                         : (settings.shapes = sample_shapes(dense, options, error)) != nullptr) &&
        prune_model(dense, sparse, examples.folder ? &source : nullptr, &settings, &outcome.report,
                    error) &&
        conclude(&outcome, options, error);
    if (outcome.bytes_after > 0 && outcome.report.has_trained)
        unlink(checkpoint.text);
    request_free(&examples.request);
    pool_free(&outcome.report.pool);
    return ok;
}

static bool run(Options *options, Error *error) {
    PruneSettings settings;
    Profile profile = {};
    Model *dense = nullptr, *sparse = nullptr;
    bool ok = read_prune_settings(&settings, options, error) &&
              check_output(options, FLAG_OUTPUT, error) &&
              check_output(options, FLAG_HTML, error) &&
              check_not_overwritten(option_text(options, FLAG_OUTPUT), options, FLAG_HTML, error) &&
              profile_open(&profile, option_text(options, FLAG_PROFILE), error) &&
              (dense = open_model(options, error)) && check_weights_kept(dense, options, error) &&
              (sparse = open_model(options, error));
    settings.profile = &profile;
    ok = ok && prune(dense, sparse, settings, options, error);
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
