/* cleave run */
#include "base/file.h"
#include "cli/found.h"
#include "cli/lanes.h"
#include "cli/results.h"
#include "data/frames.h"
#include "data/npy.h"

typedef struct {
    const Options *options;
    const Model *model;
    Requests requests;
    const char *folder; /* for the outputs, or null */

    pthread_mutex_t lock; /* for what follows */
    char **texts;         /* of results that wait for earlier ones to be printed */
    size_t printed, failures;
} Batch;

/* The drawing, if one is asked for, counts as the last output. */
static size_t written_count(const Batch *batch) {
    return cleave_model_output_count(batch->model) +
           (option_text(batch->options, FLAG_DRAW) != nullptr);
}

static bool output_path(Path *path, const Batch *batch, const char *input, size_t output,
                        Error *error) {
    const char *name = path_name(input);
    const char *dot = strrchr(name, '.');
    int stem = (int)(dot && dot > name ? (size_t)(dot - name) : strlen(name));
    if (output == cleave_model_output_count(batch->model))
        return path_format(path, error, "%s/%.*s.drawn.jpg", batch->folder, stem, name);
    return path_format(path, error, "%s/%.*s.%zu.npy", batch->folder, stem, name, output);
}

/* Before anything is written: no two requests share a file, and none is an input. */
static bool check_output_paths(const Batch *batch, json_t *writers, Error *error) {
    const Requests *requests = &batch->requests;
    Path path;
    for (size_t r = 0; r < requests->count; r++)
        for (size_t k = 0; k < written_count(batch); k++) {
            const char *input = requests->files[r * requests->width].path;
            if (!output_path(&path, batch, input, k, error))
                return false;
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

static ImageFile image_of(const Lane *lane) {
    return (ImageFile){lane->request.files->data, lane->request.files->size};
}

/* Here and below, `findings` is null unless the outputs have been read as boxes or masks. */
static bool write_outputs(const Batch *batch, const Lane *lane, const char *input,
                          const Findings *findings, Error *error) {
    for (size_t k = 0; batch->folder && k < written_count(batch); k++) {
        Path path;
        Tensor output = output_tensor(lane->session, k);
        if (!output_path(&path, batch, input, k, error) ||
            !(k < cleave_model_output_count(batch->model) ? npy_write(path.text, &output, error)
              : findings ? found_draw(path.text, findings, batch->model, image_of(lane), error)
                         : INVALID(error, "%s is no image to draw on", input)))
            return false;
    }
    return true;
}

static bool print_results(const Batch *batch, const Lane *lane, const char *input,
                          const Findings *findings, FILE *stream, Error *error) {
    if (option_text(batch->options, FLAG_JSON)) {
        json_t *result = results_json(input, lane->session, batch->model);
        if (!findings || found_add_json(result, findings, batch->model, error))
            return write_json(stream, result, error);
        json_decref(result);
        return false;
    }
    results_print_heading(stream, input, lane->session);
    if (findings)
        found_print(stream, findings, batch->model);
    else
        results_print(stream, lane->session, batch->model);
    return true;
}

/* Runs what the lane has loaded. */
static bool run_request(const Batch *batch, Lane *lane, const char *input, FILE *stream,
                        Error *error) {
    if (!request_run(&lane->request, lane->session, batch->model, error))
        return error->status == CLEAVE_ERROR_DROPPED
                   ? print_dropped(stream, input, batch->options, error)
                   : FAIL_IN(error, "%s", input);
    Findings read = {},
             *findings = lane->request.is_image && batch->model->recipe.results ? &read : nullptr;
    bool ok =
        (!findings || found_read(findings, lane->session, batch->model, image_of(lane), error)) &&
        write_outputs(batch, lane, input, findings, error) &&
        print_results(batch, lane, input, findings, stream, error);
    findings_free(&read);
    return ok;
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
        *next = nullptr;
    }
    bool ok = fflush(stdout) == 0 || FAIL_ERRNO(error, "cannot print");
    pthread_mutex_unlock(&batch->lock);
    return ok;
}

/* One bad file does not cost the others their results. */
static bool run_and_print(void *context, Lane *lane, size_t index, Error *error) {
    Batch *batch = context;
    char *text = nullptr;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return OUT_OF_MEMORY(error);
    const InputFile *files = &batch->requests.files[index * batch->requests.width];
    bool ok = request_load(&lane->request, files, error) &&
              run_request(batch, lane, files->path, stream, error);
    bool goes_on = (fclose(stream) == 0 || OUT_OF_MEMORY(error)) &&
                   (ok || (batch->requests.count > 1 && error->status != CLEAVE_ERROR_USAGE));
    if (goes_on && !ok)
        print_note("%s", error->message);
    return print_in_order(batch, index, text, !ok, error) && goes_on;
}

static bool run_files(Batch *batch, Lanes *lanes, Pool *pool, Error *error) {
    size_t count = batch->requests.count;
    bool ok = (batch->texts = POOL_NEW(pool, char *, count, error)) &&
              lanes_run(lanes, (Range){0, count}, run_and_print, batch, error) &&
              (batch->failures == 0 ||
               INVALID(error, "%zu of %zu inputs failed", batch->failures, count));
    for (size_t i = 0; batch->texts && i < count; i++)
        free(batch->texts[i]);
    return ok;
}

static bool read_frame_size(FrameSource *source, const char *text, Error *error) {
    char *end = nullptr;
    long width = text ? strtol(text, &end, 10) : 0,
         height = end && *end == 'x' ? strtol(end + 1, &end, 10) : 0;
    *source = (FrameSource){stdin, (size_t)width, (size_t)height};
    return !text ||
           (end && !*end && MIN(width, height) > 0 && MAX(width, height) <= MAX_JPEG_SIDE) ||
           USAGE(error, "--frame-size must look like 640x480, not '%s'", text);
}

/* Each result is printed before the next frame is read. A damaged frame does not end the stream. */
static bool run_frames(Batch *batch, Lane *lane, Error *error) {
    FrameSource source;
    size_t count = 0;
    lane->request.is_image = true;
    bool ok = read_frame_size(&source, option_text(batch->options, FLAG_FRAME_SIZE), error);
    while (ok && (ok = frames_read(&source, lane->request.files, error)) &&
           lane->request.files->size) {
        ShortText name;
        snprintf(name.text, sizeof name.text, "frame_%06zu", ++count);
        if (!run_request(batch, lane, name.text, stdout, error) &&
            (ok = error->status == CLEAVE_ERROR_INVALID)) {
            print_note("%s", error->message);
            batch->failures++;
        }
        ok = ok && (fflush(stdout) == 0 || FAIL_ERRNO(error, "cannot print"));
    }
    return ok && (count > 0 || INVALID(error, "standard input has no frames")) &&
           (batch->failures == 0 ||
            INVALID(error, "%zu of %zu frames failed", batch->failures, count));
}

static bool check_flags(const Batch *batch, bool is_stream, Error *error) {
    if (option_text(batch->options, FLAG_DRAW) && !(batch->folder && batch->model->recipe.results))
        return USAGE(error, "--draw needs --output DIR, and --results or a recipe that has them");
    return is_stream || !option_text(batch->options, FLAG_FRAME_SIZE) ||
           USAGE(error, "--frame-size is for the input -");
}

static bool run(Options *options, Error *error) {
    Model *model = open_model(options, error);
    if (!model)
        return false;
    Batch batch = {
        options, model, {.width = 1}, option_text(options, FLAG_OUTPUT), PTHREAD_MUTEX_INITIALIZER};
    bool is_stream = options->operands.count == 2 && text_equal(options->operands.items[1], "-");
    Lanes lanes = {};
    bool ok = check_flags(&batch, is_stream, error) &&
              (is_stream || requests_list(&batch.requests, model, options, error)) &&
              lanes_open(&lanes, model, options, batch.requests.width, batch.requests.count, error);
    cleave_model_free(model); /* the sessions hold it */
    ok = ok && (!batch.folder || prepare_folder(&batch, error)) &&
         (is_stream ? run_frames(&batch, lanes.lanes, error)
                    : run_files(&batch, &lanes, &options->pool, error));
    if (ok)
        lanes_advise(&lanes);
    lanes_close(&lanes);
    return ok;
}

const Command command_run = {
    "run",
    "MODEL INPUT... ",
    "run a model on images or tensors",
    "Runs the model on each INPUT: a JPEG, PNG or .npy file, or a folder of them. For a model\n"
    "with several inputs, give each as NAME=FILE.npy. The INPUT - is a stream of video frames\n"
    "on standard input. --output writes DIR/STEM.K.npy for output K.\n"
    "With --edge, --cut is auto (the default), device, edge or tensors' names.",
    2,
    SIZE_MAX,
    SESSION_FLAGS | TAKES(FLAG_PRECISION) | TAKES(FLAG_OUTPUT) | TAKES(FLAG_JSON) |
        TAKES(FLAG_LABELS) | TAKES(FLAG_DRAW) | TAKES(FLAG_FRAME_SIZE),
    run};
