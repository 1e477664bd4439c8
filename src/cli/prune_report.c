/* The report of `cleave prune`, as text and as JSON. */
#include "cli/pruning.h"

/* Standard errors, for a 95% interval. */
static const double INTERVAL = 1.96;

static const double NOTABLE_SPEEDUP = 1.1, NOTABLE_SPARSITY = 0.2;

const char *method_name(PruneMethod method) {
    static const char *const NAMES[] = {"dense", "magnitude", "refitted", "trained"};
    return NAMES[method];
}

const char *pruned_layer_name(const Outcome *outcome, const PrunedLayer *layer) {
    const Graph *graph = &outcome->model->graph;
    return graph->values[graph->nodes[layer->node].outputs.ids[0]].name;
}

ShortText pattern_text(Pattern pattern) {
    ShortText text = {""};
    if (pattern.of)
        text_append(text.text, sizeof text, "%zu:%zu", pattern.kept, pattern.of);
    else if (pattern.block > 1)
        text_append(text.text, sizeof text, "blocks of %zu", pattern.block);
    else
        text_append(text.text, sizeof text, "unstructured");
    return text;
}

double attempt_quality(const PruneReport *report, const Attempt *attempt) {
    const Verdict *verdict = &attempt->verdict;
    return 100 * (report->labelled_count  ? verdict->accuracy
                  : report->is_classifier ? verdict->agreement
                                          : verdict->output_error);
}

const char *quality_name(const PruneReport *report) {
    return report->labelled_count ? "top-1" : report->is_classifier ? "agreement" : "output error";
}

#define APPEND(to, ...) text_append((to).text, sizeof(to), __VA_ARGS__)

#define END_LINE(summary, ...)                                                                     \
    (APPEND((summary)->lines[(summary)->line_count], __VA_ARGS__), (summary)->line_count++)

static void add_numbers(Summary *summary, const char *name, int decimals, const char *unit,
                        double before, double after) {
    summary->rows[summary->row_count].name = name;
    APPEND(summary->rows[summary->row_count].before, "%.*f%s", decimals, before, unit);
    APPEND(summary->rows[summary->row_count].after, "%.*f%s", decimals, after, unit);
    summary->row_count++;
}

static void add_bytes(Summary *summary, const char *name, size_t before, size_t after) {
    summary->rows[summary->row_count].name = name;
    summary->rows[summary->row_count].before = bytes_text(before);
    summary->rows[summary->row_count++].after = bytes_text(after);
}

static ShortText class_name(const Model *model, size_t index) {
    const char *label = cleave_model_label(model, index);
    ShortText name = {""};
    if (!label)
        APPEND(name, "class %zu", index);
    return label ? printable(label) : name;
}

static const char *loss_kind(const PruneReport *report) {
    return report->labelled_count == report->held_out_count ? "labels"
           : report->is_flat                                ? "disagreement"
                                                            : "estimate";
}

static void add_accuracy_lines(Summary *summary, const Outcome *outcome) {
    const PruneReport *report = &outcome->report;
    const AccuracyLoss *loss = &report->result.verdict.loss;
    size_t *line = &summary->line_count;
    APPEND(summary->lines[*line], "Measured on %zu examples that were held out",
           report->held_out_count);
    if (report->fitting_count)
        APPEND(summary->lines[*line], ", and fitted on %zu others", report->fitting_count);
    END_LINE(summary, ".");
    if (report->is_classifier)
        END_LINE(summary, "It loses %.1f +-%.1f points of top-1 (95%% interval)%s.",
                 100 * loss->mean, 100 * INTERVAL * loss->standard_error,
                 report->labelled_count == report->held_out_count ? ""
                 : report->is_flat
                     ? ", counting any change of class where there is no label"
                     : ", estimated from the dense model's scores where there is no label");
    if (report->is_flat && !report->labelled_count)
        END_LINE(summary,
                 "If the outputs are not scores of classes, only the output error counts.");
    if (report->baseline.method == METHOD_MAGNITUDE)
        END_LINE(summary, "One-shot magnitude pruning to this sparsity has %s %.1f%%.",
                 quality_name(report), attempt_quality(report, &report->baseline));
    for (size_t i = 0; i < report->worst_count; i++) {
        const ClassLoss *worst = &report->worst[i];
        APPEND(summary->lines[*line], "%s%.60s (%zu to %zu of %zu)%s",
               i ? ", " : "Worst classes: ", class_name(outcome->model, worst->class_index).text,
               worst->right_before, worst->right_after, worst->count,
               i + 1 < report->worst_count ? "" : ".");
    }
    *line += report->worst_count > 0;
}

void summarise(Summary *summary, const Outcome *outcome) {
    const PruneReport *report = &outcome->report;
    const Attempt *dense = report->attempts, *result = &report->result;
    *summary = (Summary){};
    add_numbers(summary, "sparsity", 1, "%", 100 * dense->sparsity, 100 * result->sparsity);
    if (report->held_out_count)
        add_numbers(summary, quality_name(report), 1, "%", attempt_quality(report, dense),
                    attempt_quality(report, result));
    /* An embedding or a row of readings looks just like scores. */
    if (report->is_classifier && !report->labelled_count)
        add_numbers(summary, "output error", 1, "%", 0, 100 * result->verdict.output_error);
    add_numbers(summary, "latency", report->after.seconds < 1e-4 ? 4 : 2, " ms",
                1e3 * report->before.seconds, 1e3 * report->after.seconds);
    /* The layers of subgraphs are not counted, and some models have no others. */
    if (report->before.weight_bytes > 0) {
        add_bytes(summary, "weight memory", report->before.weight_bytes,
                  report->after.weight_bytes);
        add_bytes(summary, "working memory", report->before.working_bytes,
                  report->after.working_bytes);
    }
    add_bytes(summary, "file", outcome->bytes_before, outcome->bytes_after);
    END_LINE(summary, "It is %.2fx as fast, %s, on %zu thread%s.", result->speedup,
             report->is_measured_here ? "as measured here"
                                      : "as predicted for the profile's machine",
             report->threads, report->threads == 1 ? "" : "s");
    if (report->held_out_count)
        add_accuracy_lines(summary, outcome);
    else
        END_LINE(summary, "Accuracy is unmeasured, and magnitude pruning can ruin it: "
                          "give --data to refit the layers and measure.");
    if (outcome->goal == PRUNE_TO_SPARSITY && result->speedup < NOTABLE_SPEEDUP)
        END_LINE(summary,
                 "For speed, give --speedup or --max-loss: they prune where the time goes.");
    if (outcome->stores_zeros && result->sparsity > NOTABLE_SPARSITY)
        END_LINE(summary, "The file stores its zeros: name it .onnx.zst to shrink it.");
}

void print_prune_report(const Outcome *outcome) {
    Summary summary;
    summarise(&summary, outcome);
    printf("%-16s%12s%12s\n", "", "before", "after");
    for (size_t i = 0; i < summary.row_count; i++)
        printf("%-16s%12s%12s\n", summary.rows[i].name, summary.rows[i].before.text,
               summary.rows[i].after.text);
    puts("");
    for (size_t i = 0; i < summary.line_count; i++)
        puts(summary.lines[i].text);
}

static json_t *real_if(bool is_known, double number) {
    return is_known ? json_finite(number) : json_null();
}

static json_t *attempt_json(const PruneReport *report, const Attempt *attempt) {
    const Verdict *verdict = &attempt->verdict;
    return json_pack("{ss, sf, sf, sf, so, so, so, so, so}", "method", method_name(attempt->method),
                     "sparsity", attempt->sparsity, "speedup", attempt->speedup, "latency_ms",
                     1e3 * report->before.seconds / attempt->speedup, "output_error",
                     real_if(report->held_out_count, verdict->output_error), "agreement",
                     real_if(report->is_classifier, verdict->agreement), "accuracy",
                     real_if(report->labelled_count, verdict->accuracy), "loss",
                     real_if(report->is_classifier, verdict->loss.mean), "standard_error",
                     real_if(report->is_classifier, verdict->loss.standard_error));
}

static json_t *model_json(const PruneReport *report, const Attempt *attempt, Footprint footprint,
                          size_t file_bytes) {
    json_t *json = attempt_json(report, attempt);
    json_object_update_new(json, json_pack("{sI, sI, sI}", "weight_bytes",
                                           (json_int_t)footprint.weight_bytes, "working_bytes",
                                           (json_int_t)footprint.working_bytes, "file_bytes",
                                           (json_int_t)file_bytes));
    return json;
}

static json_t *training_json(const PruneReport *report) {
    static const char *const RAMPS[] = {"refitted", "constant", "polynomial"};
    const Lesson *lesson = &report->lesson;
    if (report->result.method != METHOD_TRAINED)
        return json_null();
    return json_pack("{sI, sf, ss}", "steps", (json_int_t)lesson->steps_done, "rate", lesson->rate,
                     "schedule", RAMPS[lesson->ramp.kind]);
}

json_t *prune_report_json(const Outcome *outcome) {
    const PruneReport *report = &outcome->report;
    json_t *attempts = json_array(), *worst = json_array(), *layers = json_array();
    for (size_t i = 0; i < report->attempt_count; i++)
        json_array_append_new(attempts, attempt_json(report, &report->attempts[i]));
    for (const ClassLoss *c = report->worst; c < report->worst + report->worst_count; c++)
        json_array_append_new(
            worst,
            json_pack("{sI, so, sI, sI, sI}", "class", (json_int_t)c->class_index, "label",
                      json_text(cleave_model_label(outcome->model, c->class_index)), "examples",
                      (json_int_t)c->count, "right_before", (json_int_t)c->right_before,
                      "right_after", (json_int_t)c->right_after));
    for (const PrunedLayer *l = report->layers; l < report->layers + report->layer_count; l++)
        json_array_append_new(layers,
                              json_pack("{so, sI, sf, ss}", "tensor",
                                        json_text(pruned_layer_name(outcome, l)), "weights",
                                        (json_int_t)l->weight_count, "sparsity", l->sparsity,
                                        "pattern", pattern_text(l->pattern).text));
    return json_pack(
        "{sb, so, so, so, ss, sI, sI, sI, sI, ss?, so, so, so, so}", "goal_met",
        report->miss.status == CLEAVE_OK, "before",
        model_json(report, report->attempts, report->before, outcome->bytes_before), "after",
        model_json(report, &report->result, report->after, outcome->bytes_after), "magnitude",
        report->baseline.method == METHOD_MAGNITUDE ? attempt_json(report, &report->baseline)
                                                    : json_null(),
        "latency", report->is_measured_here ? "measured" : "predicted", "threads",
        (json_int_t)report->threads, "fitted", (json_int_t)report->fitting_count, "held_out",
        (json_int_t)report->held_out_count, "labelled", (json_int_t)report->labelled_count,
        "loss_from", report->is_classifier ? loss_kind(report) : nullptr, "training",
        training_json(report), "worst_classes", worst, "attempts", attempts, "layers", layers);
}
