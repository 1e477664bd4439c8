/* cleave bench */
#include "base/clock.h"
#include "cli/requests.h"
#include "engine/session.h"

enum { FEWEST_RUNS = 10, DEFAULT_SECONDS = 2, MOST_RUNS = 10000000, WARM_UP_RUNS = 3 };

typedef struct {
    const Model *model;
    cleave_session *session;
    Requests requests; /* none, for noise */
    Request request;
    Buffer latencies;
    size_t bytes_up, bytes_deployed, placements[CLEAVE_SPLIT + 1];
} Bench;

/* Other types stay zero, which is a valid index and a valid size. */
static bool make_noise(Request *request, const Model *model, Options *options, Error *error) {
    IdList inputs = model->graph.inputs;
    const Tensor *values = sample_shapes(model, options, error);
    if (!values || !request_start(request, inputs.count, error))
        return false;
    unsigned short seed[3] = {1, 2, 3};
    for (size_t i = 0; i < inputs.count; i++) {
        Tensor *tensor = &request->tensors[i];
        *tensor = values[inputs.ids[i]];
        if (!(tensor->data = pool_array(&request->pool, tensor_bytes(tensor), 1, error)))
            return false;
        for (size_t k = 0; tensor->type == CLEAVE_FLOAT32 && k < shape_count(&tensor->shape); k++)
            ((float *)tensor->data)[k] = (float)(2 * erand48(seed) - 1);
        request->views[i] = tensor_view(NULL, tensor);
    }
    return true;
}

static bool run_once(Bench *bench, size_t index, bool counts, Error *error) {
    const Requests *requests = &bench->requests;
    if (requests->count > (index == 0 ? 0 : 1) &&
        !request_load(&bench->request, requests->files + index % requests->count * requests->width,
                      error))
        return false;
    if (!request_run(&bench->request, bench->session, bench->model, error))
        return false;
    cleave_report report = cleave_session_report(bench->session);
    bench->bytes_deployed += report.bytes_deployed;
    bench->bytes_up += counts ? report.bytes_up : 0;
    bench->placements[report.placement] += counts;
    return !counts || buffer_append(&bench->latencies, &report.latency_ms, sizeof(double), error);
}

static bool measure(Bench *bench, size_t runs, Error *error) {
    for (size_t i = 0; i < WARM_UP_RUNS; i++)
        if (!run_once(bench, i, false, error))
            return false;
    double end = clock_seconds() + DEFAULT_SECONDS;
    for (size_t i = 0; runs ? i < runs : i < FEWEST_RUNS || clock_seconds() < end; i++)
        if (!run_once(bench, WARM_UP_RUNS + i, true, error))
            return false;
    return true;
}

static int compare_numbers(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool print_summary(const Bench *bench, bool as_json, Error *error) {
    double *times = (double *)bench->latencies.data;
    size_t runs = bench->latencies.size / sizeof *times,
           threads = workers_count(bench->session->workers);
    qsort(times, runs, sizeof *times, compare_numbers);
    double median = (times[(runs - 1) / 2] + times[runs / 2]) / 2,
           p99 = times[divide_up(99 * runs, 100) - 1];
    cleave_placement usual = CLEAVE_ON_DEVICE;
    for (cleave_placement placement = usual; placement <= CLEAVE_SPLIT; placement++)
        usual = bench->placements[placement] > bench->placements[usual] ? placement : usual;
    const char *isa = bench->model->kernels->name;
    if (as_json)
        return print_json(json_pack("{sf, sf, sf, sI, sI, ss, ss, sI, sI}", "median_ms", median,
                                    "p99_ms", p99, "min_ms", times[0], "runs", (json_int_t)runs,
                                    "threads", (json_int_t)threads, "isa", isa, "placement",
                                    placement_name(usual), "bytes_up",
                                    (json_int_t)(bench->bytes_up / runs), "bytes_deployed",
                                    (json_int_t)bench->bytes_deployed),
                          error);
    printf("median %.3f ms, p99 %.3f ms, fastest %.3f ms (%zu runs, %zu thread%s, %s, %s", median,
           p99, times[0], runs, threads, threads == 1 ? "" : "s", isa, placement_name(usual));
    if (bench->bytes_up)
        printf(", %s up", bytes_text(bench->bytes_up / runs).text);
    puts(")");
    return true;
}

static bool run(Options *options, Error *error) {
    long runs = 0;
    Model *model = option_number(&runs, options, FLAG_RUNS, MOST_RUNS, error)
                       ? open_model(options, error)
                       : NULL;
    if (!model)
        return false;
    Bench bench = {model, open_session(model, options, error)};
    cleave_model_free(model); /* the session holds it */
    bool ok = bench.session && requests_list(&bench.requests, model, options, error) &&
              (bench.requests.count ? request_start(&bench.request, bench.requests.width, error)
                                    : make_noise(&bench.request, model, options, error)) &&
              measure(&bench, (size_t)runs, error) &&
              print_summary(&bench, option_text(options, FLAG_JSON), error);
    buffer_free(&bench.latencies);
    request_free(&bench.request);
    cleave_session_free(bench.session);
    return ok;
}

const Command command_bench = {
    "bench",
    "MODEL [INPUT]... ",
    "time a model",
    "Times requests as `cleave run` makes them, after three to warm up. Without INPUT it uses\n"
    "seeded noise.",
    1,
    SIZE_MAX,
    SESSION_FLAGS | TAKES(FLAG_RUNS) | TAKES(FLAG_JSON) | TAKES(FLAG_SHAPE),
    run};
