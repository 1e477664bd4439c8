#include "cli/results.h"

#include <stdatomic.h>

#include "data/scores.h"
#include "graph/number.h"
#include "net/message.h"

enum { TOP = 5 };

typedef struct {
    Tensor scores;
    size_t count, classes[TOP];
    double probabilities[TOP];
    bool has_labels;
} Ranking;

Tensor output_tensor(const cleave_session *session, size_t index) {
    cleave_tensor view = cleave_session_output(session, index);
    Tensor tensor = {view.type, {view.rank}, (void *)view.data};
    for (int axis = 0; axis < view.rank; axis++)
        tensor.shape.dims[axis] = view.dims[axis];
    return tensor;
}

/* Empty unless the model's one output is a single row of scores. */
static Ranking rank_classes(const cleave_session *session, const Model *model) {
    Tensor output = output_tensor(session, 0);
    size_t class_count = shape_count(&output.shape);
    Ranking ranking = {output, .has_labels = model->label_count == class_count};
    if (cleave_model_output_count(model) != 1 || !tensor_is_scores(&output))
        return ranking;
    for (size_t c = 0; c < class_count; c++) {
        size_t at = ranking.count;
        for (; at > 0 && tensor_real(&output, c) > tensor_real(&output, ranking.classes[at - 1]);
             at--)
            if (at < TOP)
                ranking.classes[at] = ranking.classes[at - 1];
        if (at < TOP)
            ranking.classes[at] = c;
        ranking.count = MIN(ranking.count + 1, TOP);
    }
    Odds odds = scores_odds(&output);
    for (size_t i = 0; i < ranking.count; i++)
        ranking.probabilities[i] =
            odds_probability(&odds, tensor_real(&output, ranking.classes[i]));
    static atomic_bool has_warned;
    if (model->label_count && !ranking.has_labels && !has_warned)
        print_note("warning: ignoring %zu labels for %zu classes", model->label_count, class_count);
    has_warned = true;
    return ranking;
}

static void print_placement(FILE *stream, cleave_report report) {
    if (report.placement == CLEAVE_ON_DEVICE)
        fprintf(stream, "on the device");
    else
        fprintf(stream, "%s%s (%.2f ms on the server, %s up as %s, %s down)",
                report.placement == CLEAVE_SPLIT ? "split at " : "on the edge",
                report.placement == CLEAVE_SPLIT ? printable(report.cut).text : "", report.edge_ms,
                bytes_text(report.bytes_up).text, report.codecs,
                bytes_text(report.bytes_down).text);
    if (report.bytes_deployed)
        fprintf(stream, ", after deploying %s", bytes_text(report.bytes_deployed).text);
}

void results_print_heading(FILE *stream, const char *input, const cleave_session *session) {
    cleave_report report = cleave_session_report(session);
    fprintf(stream, "%s: %.2f ms ", printable(input).text, report.latency_ms);
    print_placement(stream, report);
    fputc('\n', stream);
}

void results_print(FILE *stream, const cleave_session *session, const Model *model) {
    Ranking ranking = rank_classes(session, model);
    for (size_t i = 0; i < ranking.count; i++) {
        size_t c = ranking.classes[i];
        if (ranking.has_labels)
            fprintf(stream, "  %5.1f%%  %s\n", 100 * ranking.probabilities[i],
                    cleave_model_label(model, c));
        else
            fprintf(stream, "  %10.4g  class %zu\n", tensor_real(&ranking.scores, c), c);
    }
    for (size_t i = 0; ranking.count == 0 && i < cleave_model_output_count(model); i++) {
        Tensor output = output_tensor(session, i);
        fprintf(stream, "  %s: %s %s\n", printable(cleave_model_output(model, i).name).text,
                type_name(output.type), shape_text(&output.shape).text);
    }
}

static json_t *ranking_json(const Ranking *ranking, const Model *model) {
    json_t *top = ranking->count ? json_array() : nullptr;
    for (size_t i = 0; i < ranking->count; i++) {
        size_t c = ranking->classes[i];
        json_array_append_new(
            top, json_pack("{sI, so, so*, so*}", "class", (json_int_t)c, "score",
                           json_finite(tensor_real(&ranking->scores, c)), "label",
                           ranking->has_labels ? json_text(cleave_model_label(model, c)) : nullptr,
                           "probability",
                           ranking->has_labels ? json_finite(ranking->probabilities[i]) : nullptr));
    }
    return top;
}

json_t *results_json(const char *input, const cleave_session *session, const Model *model) {
    cleave_report report = cleave_session_report(session);
    Ranking ranking = rank_classes(session, model);
    json_t *outputs = json_array();
    for (size_t i = 0; i < cleave_model_output_count(model); i++) {
        Tensor output = output_tensor(session, i);
        json_array_append_new(outputs,
                              tensor_json(json_text(cleave_model_output(model, i).name), &output));
    }
    return json_pack("{so, sf, ss, so, so, sf, sI, sI, sI, so, so*}", "input", json_text(input),
                     "latency_ms", report.latency_ms, "placement", placement_name(report.placement),
                     "cut", json_text(report.cut), "codecs", json_text(report.codecs), "edge_ms",
                     report.edge_ms, "bytes_up", (json_int_t)report.bytes_up, "bytes_down",
                     (json_int_t)report.bytes_down, "bytes_deployed",
                     (json_int_t)report.bytes_deployed, "outputs", outputs, "top",
                     ranking_json(&ranking, model));
}
