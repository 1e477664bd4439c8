/* cleave calibrate */
#include "device/calibrate.h"

#include "base/clock.h"
#include "base/file.h"
#include "cli/dataset.h"

enum { SECONDS_BETWEEN_NOTES = 5 };

static bool add_example(Calibrator *calibrator, const Example *example, Request *request,
                        const Model *model, Error *error) {
    if (!request_load(request, &example->file, error))
        return false;
    request_show_recipe(request, model);
    Tensor file = {CLEAVE_UINT8, {1, {(int64_t)request->files->size}}, request->files->data};
    return calibrator_add(calibrator, request->is_image ? &file : request->tensors,
                          request->is_image, example->label, error) ||
           FAIL_IN(error, "%s", example->file.path);
}

static bool measure(Calibrator *calibrator, const LabelledFiles *dataset, const Model *model,
                    Error *error) {
    Request request = {};
    double last_note = clock_seconds();
    bool ok = request_start(&request, 1, error);
    for (size_t done = 1; ok && done <= dataset->count; done++) {
        ok = add_example(calibrator, &dataset->examples[done - 1], &request, model, error);
        if (ok && clock_seconds() - last_note >= SECONDS_BETWEEN_NOTES) {
            print_note("measured %zu of %zu inputs", done, dataset->count);
            last_note = clock_seconds();
        }
    }
    request_free(&request);
    return ok;
}

static const char *unlabelled_measure(const Findings *findings) {
    return findings->is_flat ? "disagreement" : "estimate";
}

static void print_table(const Calibration *calibration, const Findings *findings) {
    int width = (int)strlen("tensor");
    for (size_t i = 0; i < findings->count; i++)
        width = MAX(width, (int)strlen(printable(findings->items[i].measured.tensor).text));
    printf("%-*s  %-6s  %9s  %15s  %9s  %6s  allowed\n", width, "tensor", "codec", "bytes", "loss",
           "agreement", "inputs");
    for (const Finding *f = findings->items; f < findings->items + findings->count; f++)
        printf("%-*s  %-6s  %9s  %6.2f%% +-%4.2f%%  %8.1f%%  %6zu  %s\n", width,
               printable(f->measured.tensor).text, f->measured.codec,
               bytes_text((size_t)f->measured.bytes).text, 100 * f->measured.loss,
               100 * f->standard_error, 100 * f->measured.agreement, f->input_count,
               f->is_allowed ? "yes" : "no");
    printf("\n%zu of %zu are within %g%%. %zu of %zu inputs have labels", calibration->count,
           findings->count, 100 * calibration->tolerance, findings->labelled_count,
           calibration->input_count);
    if (findings->labelled_count < calibration->input_count)
        printf("; without one, the loss is %s",
               findings->is_flat ? "any change of class, because the model's probabilities are flat"
                                 : "estimated from the model's probabilities");
    puts(".");
}

static json_t *findings_json(const Calibration *calibration, const Findings *findings) {
    json_t *rows = json_array();
    for (const Finding *f = findings->items; f < findings->items + findings->count; f++)
        json_array_append_new(
            rows, json_pack("{so, ss, sf, sf, sf, sf, sI, sb}", "tensor",
                            json_text(f->measured.tensor), "codec", f->measured.codec, "bytes",
                            f->measured.bytes, "loss", f->measured.loss, "standard_error",
                            f->standard_error, "agreement", f->measured.agreement, "inputs",
                            (json_int_t)f->input_count, "allowed", f->is_allowed));
    return json_pack("{ss, sf, sI, sI, ss, so}", "model", calibration->model, "tolerance",
                     calibration->tolerance, "inputs", (json_int_t)calibration->input_count,
                     "labelled", (json_int_t)findings->labelled_count, "unlabelled_loss",
                     unlabelled_measure(findings), "trials", rows);
}

static bool conclude(Calibrator *calibrator, const Options *options, Error *error) {
    Calibration calibration = {};
    Findings findings;
    char *text = nullptr;
    bool ok = calibrator_finish(calibrator, &calibration, &findings, error) &&
              ((text = calibration_json(&calibration)) || OUT_OF_MEMORY(error)) &&
              file_write(option_text(options, FLAG_OUTPUT), text, strlen(text), error);
    if (ok && option_text(options, FLAG_JSON))
        ok = print_json(findings_json(&calibration, &findings), error);
    else if (ok)
        print_table(&calibration, &findings);
    free(text);
    pool_free(&calibration.pool);
    return ok;
}

static bool run(Options *options, Error *error) {
    const char *data = option_text(options, FLAG_DATA), *output = option_text(options, FLAG_OUTPUT);
    if (!data || !output || !option_text(options, FLAG_TOLERANCE))
        return USAGE(error, "calibrate needs --data DIR, --tolerance 1%% and --output FILE");
    double tolerance = 0;
    int threads;
    Model *model;
    if (!option_amount(&tolerance, options, FLAG_TOLERANCE, UNIT_SHARE, error) ||
        !read_threads(&threads, options, error) || !(model = open_model(options, error)))
        return false;
    LabelledFiles dataset;
    Calibrator *calibrator = nullptr;
    bool ok = dataset_list(&dataset, data, model, &options->pool, error) &&
              dataset_check_kept(&dataset, options, FLAG_OUTPUT, error) &&
              check_output(options, FLAG_OUTPUT, error) &&
              (calibrator = calibrator_create(model, threads, tolerance, dataset.count, error)) &&
              measure(calibrator, &dataset, model, error) && conclude(calibrator, options, error);
    calibrator_free(calibrator);
    cleave_model_free(model);
    return ok;
}

const Command command_calibrate = {
    "calibrate",
    "MODEL ",
    "measure which lossy codecs each cut may use",
    "Runs a classifier on your data with each lossy codec at each narrow cut, and writes those "
    "that\n"
    "stay within the tolerance to a file for --calibration. Labels are optional: a labels.tsv or\n"
    "labels.csv with a file and a class on each line, or a subfolder for each class.",
    1,
    1,
    TAKES(FLAG_DATA) | TAKES(FLAG_TOLERANCE) | TAKES(FLAG_OUTPUT) | TAKES(FLAG_JSON) |
        TAKES(FLAG_THREADS) | TAKES(FLAG_LABELS) | RECIPE_FLAGS,
    run};
