#include "quantize/quantize.h"

#include "graph/onnx_file.h"
#include "graph/onnx_read.h"
#include "graph/onnx_write.h"
#include "quantize/histogram.h"
#include "quantize/rewrite.h"

/* More examples no longer move the ranges. */
enum { FEWEST_EXAMPLES = 8, MOST_CALIBRATION_EXAMPLES = 512, JUDGE_BYTES = 1 << 30 };

/* The subject's `dense` model is the float one, and its `sparse` one the quantised. The file's
 * values have the same numbers in both, and in `graph` while it is rewritten. */
typedef struct {
    const QuantizeSettings *settings;
    Subject subject;
    Feed feed;
    Judge judge;
    Graph graph;
    QuantizeReport *report;
} Quantizer;

static bool observe(Quantizer *q, Runner *runner, size_t index, IdList measured,
                    Histogram *histograms, Error *error) {
    Feed *feed = &q->feed;
    const char *example = feed->source->name(feed->source->state, index);
    if (!feed_load(feed, index, error))
        return false;
    if (!runner_run(runner, feed->values, &(Meter){}, error))
        return FAIL_IN(error, "%s", example);
    for (size_t i = 0; i < measured.count; i++) {
        const Tensor *tensor = &feed->values[measured.ids[i]];
        if (!histogram_add(&histograms[i], tensor->data, shape_count(&tensor->shape)))
            return INVALID(error, "%s: the tensor '%s' has numbers that are not finite", example,
                           q->graph.values[measured.ids[i]].name);
    }
    return true;
}

static bool calibrate(Quantizer *q, IdList measured, Coding *codings, Error *error) {
    Subject *subject = &q->subject;
    Histogram *histograms = POOL_NEW(&subject->pool, Histogram, measured.count, error);
    Runner *runner = histograms ? runner_create(subject->dense, subject->workers,
                                                subject->network.inputs, measured, error)
                                : nullptr;
    size_t count = q->report->calibration_count =
        MIN(range_size(q->feed.fitting), MOST_CALIBRATION_EXAMPLES);
    bool ok = runner != nullptr;
    for (size_t i = 0; ok && i < count; i++)
        ok = observe(q, runner, q->feed.fitting.begin + i, measured, histograms, error);
    for (size_t i = 0; ok && i < measured.count; i++)
        codings[measured.ids[i]] = histogram_coding(&histograms[i]);
    runner_free(runner);
    return ok;
}

static bool make_quantized(Quantizer *q, Error *error) {
    Graph *graph = &q->graph;
    Pool *pool = &q->subject.pool;
    Part whole;
    Selection selection;
    Coding *codings;
    if (!onnx_read(graph, q->settings->input_path, error))
        return false;
    if (graph->opset < FIRST_OPSET_WITH_QDQ)
        return UNSUPPORTED(error,
                           "the model has opset %d, and ONNX has quantised tensors from %d on",
                           (int)graph->opset, FIRST_OPSET_WITH_QDQ);
    if (!part_trace(&whole, graph, graph->inputs, graph->outputs, pool, error) ||
        !selection_make(&selection, graph, &whole, q->settings->excluded, pool, error) ||
        !(codings = POOL_NEW(pool, Coding, graph->value_count, error)) ||
        !calibrate(q, selection.measured, codings, error))
        return false;
    q->report->layer_count = selection.layers.count;
    q->report->is_per_channel = graph->opset >= FIRST_OPSET_PER_CHANNEL;
    Rounding rounding = {codings, q->settings->has_narrow_weights};
    if (!rewrite_quantized(graph, &whole, &selection, &rounding, error))
        return false;
    q->subject.sparse = model_adopt(graph, error);
    *graph = (Graph){};
    return q->subject.sparse != nullptr;
}

/* Timing makes its table of values for the first model, so the one with more of them goes first. */
static bool time_both(const Quantizer *q, Error *error) {
    Subject pair = q->subject;
    Footprint *footprints[] = {&q->report->before, &q->report->after};
    bool swaps = pair.sparse->graph.value_count > pair.dense->graph.value_count;
    if (swaps)
        pair.dense = q->subject.sparse, pair.sparse = q->subject.dense;
    pair.shapes = q->feed.values;
    return timing_compare(&pair, &q->settings->target, footprints[swaps], footprints[!swaps],
                          error);
}

static bool measure(Quantizer *q, Error *error) {
    Subject *subject = &q->subject;
    QuantizeReport *report = q->report;
    const Baseline *baseline = &q->judge.baseline;
    size_t value_count = MAX(subject->dense->graph.value_count, subject->sparse->graph.value_count);
    if (!(q->feed.values = POOL_NEW(&subject->pool, Tensor, value_count, error)) ||
        !judge_start(&q->judge, subject, &q->feed, (JudgeLimits){JUDGE_BYTES, SIZE_MAX}, error) ||
        !judge_assess(&q->judge, q->judge.count, &report->verdict, error))
        return false;
    report->held_out_count = q->judge.count;
    report->is_classifier = q->judge.is_classifier;
    report->labelled_count = baseline->labelled;
    report->accuracy_before = (double)baseline->correct / (double)MAX(baseline->labelled, 1);
    return feed_load(&q->feed, 0, error) && time_both(q, error);
}

static bool save(Quantizer *q, Error *error) {
    const Graph *graph = &q->subject.sparse->graph;
    Part whole;
    Buffer bytes = {};
    OnnxExport export = {graph, &whole, nullptr, graph->properties, graph->property_count};
    bool ok = part_trace(&whole, graph, graph->inputs, graph->outputs, &q->subject.pool, error) &&
              onnx_serialize(&export, nullptr, &bytes, error) &&
              onnx_file_write(q->settings->output_path, &bytes, error);
    q->report->file_bytes = bytes.size;
    buffer_free(&bytes);
    return ok;
}

bool quantize_model(Model *model, const ExampleSource *examples, const QuantizeSettings *settings,
                    QuantizeReport *report, Error *error) {
    if (examples->count < FEWEST_EXAMPLES)
        return INVALID(error, "quantising needs at least %d examples, but there are %zu",
                       FEWEST_EXAMPLES, examples->count);
    const Graph *graph = &model->graph;
    Quantizer q = {settings, {.dense = model}, .report = report};
    Subject *subject = &q.subject;
    *report = (QuantizeReport){};
    bool ok = (subject->workers = workers_create((int)settings->target.threads, error)) &&
              part_trace(&subject->network, graph, graph->inputs, graph->outputs, &subject->pool,
                         error) &&
              feed_start(&q.feed, examples, subject, false, error) && make_quantized(&q, error) &&
              measure(&q, error) && save(&q, error);
    judge_free(&q.judge);
    feed_free(&q.feed);
    graph_free(&q.graph);
    cleave_model_free(subject->sparse);
    workers_free(subject->workers);
    pool_free(&subject->pool);
    return ok;
}
