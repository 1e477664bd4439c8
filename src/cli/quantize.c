/* cleave quantize */
#include "quantize/quantize.h"
#include "base/cpu_budget.h"
#include "base/file.h"
#include "cli/example_files.h"
#include "graph/external_data.h"

/* Standard errors, for a 95% interval. */
static const double INTERVAL = 1.96;

static json_t *pair_json(double before, double after) {
    return json_pack("{so, so}", "before", json_finite(before), "after", json_finite(after));
}

static json_t *report_json(const QuantizeReport *report, size_t bytes_before) {
    const Verdict *verdict = &report->verdict;
    bool classifies = report->is_classifier;
    return json_pack(
        "{sI, sb, sI, sI, so, so*, so*, so*, so*, so, so, so}", "layers",
        (json_int_t)report->layer_count, "per_channel", report->is_per_channel,
        "calibration_examples", (json_int_t)report->calibration_count, "held_out_examples",
        (json_int_t)report->held_out_count, "output_error", json_finite(sqrt(verdict->distortion)),
        "agreement", classifies ? json_finite(verdict->agreement) : nullptr, "accuracy",
        report->labelled_count ? pair_json(report->accuracy_before, verdict->accuracy) : nullptr,
        "loss", classifies ? json_finite(verdict->loss.mean) : nullptr, "loss_interval",
        classifies ? json_finite(INTERVAL * verdict->loss.standard_error) : nullptr, "latency_ms",
        pair_json(1e3 * report->before.seconds, 1e3 * report->after.seconds), "weight_bytes",
        pair_json((double)report->before.weight_bytes, (double)report->after.weight_bytes),
        "file_bytes", pair_json((double)bytes_before, (double)report->file_bytes));
}

static void print_bytes(const char *name, size_t before, size_t after) {
    printf("%-16s%12s%12s\n", name, bytes_text(before).text, bytes_text(after).text);
}

static void print_report(const QuantizeReport *report, size_t bytes_before) {
    static const double NOTABLE_LOSS = 0.02, NOTABLE_ERROR = 0.2;
    const Verdict *verdict = &report->verdict;
    printf("%-16s%12s%12s\n", "", "float", "int8");
    if (report->labelled_count)
        printf("%-16s%11.1f%%%11.1f%%\n", "top-1", 100 * report->accuracy_before,
               100 * verdict->accuracy);
    if (report->is_classifier)
        printf("%-16s%12s%11.1f%%\n", "agreement", "", 100 * verdict->agreement);
    printf("%-16s%12s%11.1f%%\n", "output error", "", 100 * sqrt(verdict->distortion));
    printf("%-16s%9.3f ms%9.3f ms\n", "latency", 1e3 * report->before.seconds,
           1e3 * report->after.seconds);
    print_bytes("weight memory", report->before.weight_bytes, report->after.weight_bytes);
    print_bytes("working memory", report->before.working_bytes, report->after.working_bytes);
    print_bytes("file", bytes_before, report->file_bytes);
    printf("\nQuantised %zu layer%s on %zu examples, and measured on %zu that were held out.\n",
           report->layer_count, report->layer_count == 1 ? "" : "s", report->calibration_count,
           report->held_out_count);
    if (report->is_classifier)
        printf("It loses %.1f +-%.1f points of top-1 (95%% interval)%s.\n",
               100 * verdict->loss.mean, 100 * INTERVAL * verdict->loss.standard_error,
               report->labelled_count == report->held_out_count
                   ? ""
                   : ", estimated where there is no label");
    if (report->after.seconds > report->before.seconds)
        puts("It is smaller, but slower on this CPU, which may have no dot product of bytes.");
    if (!report->is_per_channel)
        puts("Each layer's weights share one scale. From opset 13 on, each channel gets its own.");
    if (report->is_classifier ? verdict->loss.mean > NOTABLE_LOSS
                              : sqrt(verdict->distortion) > NOTABLE_ERROR)
        puts("That is a large loss: --exclude keeps layers in float, and the first ones often "
             "matter most.");
}

static bool quantize(Model *model, QuantizeSettings *settings, Options *options, Error *error) {
    ExampleFiles examples = {model, option_text(options, FLAG_DATA)};
    ExampleSource source;
    QuantizeReport report;
    size_t bytes_before = external_data_model_bytes(&model->graph, settings->input_path);
    bool ok = example_files_open(&examples, &source, options, error) &&
              quantize_model(model, &source, settings, &report, error);
    if (ok && option_text(options, FLAG_JSON))
        ok = print_json(report_json(&report, bytes_before), error);
    else if (ok)
        print_report(&report, bytes_before);
    request_free(&examples.request);
    return ok;
}

static bool run(Options *options, Error *error) {
    Profile profile = {};
    Words excluded = options->flags[FLAG_EXCLUDE];
    QuantizeSettings settings = {options->operands.items[0],
                                 option_text(options, FLAG_OUTPUT),
                                 {excluded.items, excluded.count},
                                 {&profile, .is_here = true},
                                 option_text(options, FLAG_NARROW_WEIGHTS)};
    if (!settings.output_path || !option_text(options, FLAG_DATA))
        return USAGE(error, "quantize needs --data DIR and --output FILE");
    int threads = 0;
    Model *model = nullptr;
    bool ok = read_threads(&threads, options, error) && check_output(options, FLAG_OUTPUT, error) &&
              profile_this_machine(&profile, error) && (model = open_model(options, error));
    settings.target.threads = (size_t)(threads ? threads : cpu_budget());
    ok = ok && check_weights_kept(model, options, error) &&
         quantize(model, &settings, options, error);
    cleave_model_free(model);
    profile_free(&profile);
    return ok;
}

static const Flag LISTED[] = {FLAG_EXCLUDE, FLAG_NARROW_WEIGHTS, FLAG_HELP};

const Command command_quantize = {
    "quantize",
    "MODEL ",
    "make a model's weights and activations 8 bits, and measure what that costs",
    "Finds each tensor's range on three quarters of --data, and compares the result with the "
    "original\n"
    "on the rest. Labels are optional, as for `cleave prune`. A pruned model keeps its zeros. The\n"
    "--output is plain ONNX with QuantizeLinear and DequantizeLinear, compressed if it ends in "
    ".zst.",
    1,
    1,
    TAKES(FLAG_DATA) | TAKES(FLAG_OUTPUT) | TAKES(FLAG_JSON) | TAKES(FLAG_THREADS) |
        TAKES(FLAG_LABELS) | RECIPE_FLAGS,
    run,
    LISTED};
