/* cleave run */
#include "base/file.h"
#include "cli/lanes.h"
#include "cli/results.h"
#include "data/npy.h"

typedef struct {
    const Options *options;
    const Model *model;
    Requests requests;
    const char *folder; /* for the outputs, or NULL */

    pthread_mutex_t lock; /* for what follows */
    char **texts;         /* of results that wait for earlier ones to be printed */
    size_t printed, failures;
} Batch;

static bool output_path(Path *path, const Batch *batch, size_t request, size_t output,
                        Error *error) {
    const char *name = path_name(batch->requests.files[request * batch->requests.width].path);
    const char *dot = strrchr(name, '.');
    int stem = (int)(dot && dot > name ? (size_t)(dot - name) : strlen(name));
    return path_format(path, error, "%s/%.*s.%zu.npy", batch->folder, stem, name, output);
}

/* Before anything is written: no two requests share a file, and none is an input. */
static bool check_output_paths(const Batch *batch, json_t *writers, Error *error) {
    const Requests *requests = &batch->requests;
    Path path;
    for (size_t r = 0; r < requests->count; r++)
        for (size_t k = 0; k < cleave_model_output_count(batch->model); k++) {
            if (!output_path(&path, batch, r, k, error))
                return false;
            const char *input = requests->files[r * requests->width].path;
            const char *earlier = json_string_value(json_object_get(writers, path_name(path.text)));
            if (earlier)
                return USAGE(error, "%s and %s would both be written to %s", earlier, input,
                             path.text);
            if (json_object_set_new_nocheck(writers, path_name(path.text),
                                            json_string_nocheck(input)) != 0)
                return OUT_OF_MEMORY(error);
        }
    for (size_t i = 0; i < requests->count * requests->width; i++) {
        const char *input = requests->files[i].path;
        if (json_object_get(writers, path_name(input)) &&
            path_format(&path, error, "%s/%s", batch->folder, path_name(input)) &&
            path_is_same_file(path.text, input))
            return USAGE(error, "an output would overwrite the input %s", input);
    }
    return true;
}

static bool prepare_folder(const Batch *batch, Error *error) {
    json_t *writers = json_object();
    bool ok = check_output_paths(batch, writers, error) && folder_create(batch->folder, error);
    json_decref(writers);
    return ok;
}

static bool print_dropped(FILE *stream, const char *input, const Options *options, Error *error) {
    if (option_text(options, FLAG_JSON))
        return write_json(stream, json_pack("{so, sb}", "input", json_text(input), "dropped", true),
                          error);
    fprintf(stream, "%s: dropped, because it would have waited too long\n", printable(input).text);
    return true;
}

static bool run_request(const Batch *batch, Lane *lane, size_t index, FILE *stream, Error *error) {
    const InputFile *files = &batch->requests.files[index * batch->requests.width];
    if (!request_load(&lane->request, files, error))
        return false;
    if (!request_run(&lane->request, lane->session, batch->model, error))
        return error->status == CLEAVE_ERROR_DROPPED
                   ? print_dropped(stream, files->path, batch->options, error)
                   : FAIL_IN(error, "%s", files->path);
    for (size_t k = 0; batch->folder && k < cleave_model_output_count(batch->model); k++) {
        Path path;
        Tensor output = output_tensor(lane->session, k);
        if (!output_path(&path, batch, index, k, error) || !npy_write(path.text, &output, error))
            return false;
    }
    if (option_text(batch->options, FLAG_JSON))
        return write_json(stream, results_json(files->path, lane->session, batch->model), error);
    results_print(stream, files->path, lane->session, batch->model);
    return true;
}

static bool print_in_order(Batch *batch, size_t index, char *text, bool has_failed, Error *error) {
    pthread_mutex_lock(&batch->lock);
    batch->texts[index] = text;
    batch->failures += has_failed;
    for (char **next;
         batch->printed < batch->requests.count && *(next = &batch->texts[batch->printed]);
         batch->printed++) {
        fputs(*next, stdout);
        free(*next);
        *next = NULL;
    }
    bool ok = fflush(stdout) == 0 || FAIL_ERRNO(error, "cannot print");
    pthread_mutex_unlock(&batch->lock);
    return ok;
}

/* One bad file does not cost the others their results. */
static bool run_and_print(void *context, Lane *lane, size_t index, Error *error) {
    Batch *batch = context;
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return OUT_OF_MEMORY(error);
    bool ok = run_request(batch, lane, index, stream, error);
    bool goes_on = (fclose(stream) == 0 || OUT_OF_MEMORY(error)) &&
                   (ok || (batch->requests.count > 1 && error->status != CLEAVE_ERROR_USAGE));
    if (goes_on && !ok)
        print_note("%s", error->message);
    return print_in_order(batch, index, text, !ok, error) && goes_on;
}

static bool run(Options *options, Error *error) {
    Model *model = open_model(options, error);
    if (!model)
        return false;
    Batch batch = {options, model, .folder = option_text(options, FLAG_OUTPUT),
                   .lock = PTHREAD_MUTEX_INITIALIZER};
    Lanes lanes = {0};
    bool ok = requests_list(&batch.requests, model, options, error) &&
              lanes_open(&lanes, model, options, batch.requests.width, batch.requests.count, error);
    cleave_model_free(model); /* the sessions hold it */
    size_t count = batch.requests.count;
    ok = ok && (!batch.folder || prepare_folder(&batch, error)) &&
         (batch.texts = POOL_NEW(&options->pool, char *, count, error)) &&
         lanes_run(&lanes, (Range){0, count}, run_and_print, &batch, error) &&
         (batch.failures == 0 || INVALID(error, "%zu of %zu inputs failed", batch.failures, count));
    if (ok)
        lanes_advise(&lanes);
    for (size_t i = 0; batch.texts && i < count; i++)
        free(batch.texts[i]);
    lanes_close(&lanes);
    return ok;
}

const Command command_run = {
    "run",
    "MODEL INPUT... ",
    "run a model on images or tensors",
    "Runs the model on each INPUT: a JPEG, PNG or .npy file, or a folder of them. For a model\n"
    "with several inputs, give each as NAME=FILE.npy. --output writes DIR/STEM.K.npy for\n"
    "output K. With --edge, --cut is auto (the default), device, edge or tensors' names.",
    2,
    SIZE_MAX,
    SESSION_FLAGS | TAKES(FLAG_OUTPUT) | TAKES(FLAG_JSON) | TAKES(FLAG_LABELS),
    run};
