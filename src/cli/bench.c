/* cleave bench */
#include "base/clock.h"
#include "base/statistics.h"
#include "cli/lanes.h"
#include "engine/session.h"

enum { FEWEST_RUNS = 10, DEFAULT_SECONDS = 2, MOST_RUNS = 10000000, WARM_UP_RUNS = 3 };

typedef struct {
    const Model *model;
    Lanes lanes;
    Requests requests; /* none, for noise */
    double seconds;

    pthread_mutex_t lock; /* for what follows */
    bool is_warm;
    Buffer latencies;
    size_t bytes_up, bytes_deployed, placements[CLEAVE_SPLIT + 1];
} Bench;

/* Other types stay zero, which is a valid index and a valid size. */
static bool make_noise(Request *request, IdList inputs, const Tensor *values, Error *error) {
    unsigned short seed[3] = {1, 2, 3};
    for (size_t i = 0; i < inputs.count; i++) {
        Tensor *tensor = &request->tensors[i];
        *tensor = values[inputs.ids[i]];
        if (!(tensor->data = pool_array(&request->pool, tensor_bytes(tensor), 1, error)))
            return false;
        for (size_t k = 0; tensor->type == CLEAVE_FLOAT32 && k < shape_count(&tensor->shape); k++)
            ((float *)tensor->data)[k] = (float)(2 * erand48(seed) - 1);
        request->views[i] = tensor_view(nullptr, tensor);
    }
    return true;
}

static bool run_once(void *context, Lane *lane, size_t index, Error *error) {
    Bench *bench = context;
    const Requests *requests = &bench->requests;
    bool must_load = requests->count > 1 || (requests->count == 1 && !lane->request.files->data);
    if ((must_load &&
         !request_load(&lane->request, requests->files + index % requests->count * requests->width,
                       error)) ||
        !request_run(&lane->request, lane->session, bench->model, error))
        return false;
    cleave_report report = cleave_session_report(lane->session);
    pthread_mutex_lock(&bench->lock);
    bench->bytes_deployed += report.bytes_deployed;
    bench->bytes_up += bench->is_warm ? report.bytes_up : 0;
    bench->placements[report.placement] += bench->is_warm;
    bool ok = !bench->is_warm ||
              buffer_append(&bench->latencies, &report.latency_ms, sizeof(double), error);
    pthread_mutex_unlock(&bench->lock);
    return ok;
}

/* Without a number of runs, it runs batches until the time is up. */
static bool measure(Bench *bench, size_t runs, Error *error) {
    Range indices = {0, WARM_UP_RUNS * bench->lanes.count};
    if (!lanes_run(&bench->lanes, indices, run_once, bench, error))
        return false;
    bench->is_warm = true;
    double start = clock_seconds();
    do {
        indices =
            (Range){indices.end, indices.end + (runs ? runs : FEWEST_RUNS * bench->lanes.count)};
        if (!lanes_run(&bench->lanes, indices, run_once, bench, error))
            return false;
        bench->seconds = clock_seconds() - start;
    } while (!runs && bench->seconds < DEFAULT_SECONDS);
    return true;
}

static bool prepare(Bench *bench, Model *model, size_t runs, Options *options, Error *error) {
    IdList inputs = model->graph.inputs;
    if (!requests_list(&bench->requests, model, options, error) ||
        !lanes_open(&bench->lanes, model, options,
                    bench->requests.count ? bench->requests.width : inputs.count, runs, error))
        return false;
    if (bench->requests.count > 0)
        return true;
    const Tensor *values = sample_shapes(model, options, error);
    for (size_t i = 0; values && i < bench->lanes.count; i++)
        if (!make_noise(&bench->lanes.lanes[i].request, inputs, values, error))
            return false;
    return values != nullptr;
}

static bool print_summary(const Bench *bench, bool as_json, Error *error) {
    double *times = (double *)bench->latencies.data;
    size_t runs = bench->latencies.size / sizeof *times,
           threads = workers_count(bench->lanes.lanes->session->workers);
    double middle = median(times, runs), rate = (double)runs / bench->seconds;
    double p99 = times[divide_up(99 * runs, 100) - 1];
    cleave_placement usual = CLEAVE_ON_DEVICE;
    for (cleave_placement placement = usual; placement <= CLEAVE_SPLIT; placement++)
        usual = bench->placements[placement] > bench->placements[usual] ? placement : usual;
    const char *isa = bench->model->kernels->name;
    if (as_json)
        return print_json(
            json_pack("{sf, sf, sf, sf, sI, sI, ss, ss, sI, sI, sI}", "median_ms", middle,
                      "per_second", rate, "p99_ms", p99, "min_ms", times[0], "runs",
                      (json_int_t)runs, "threads", (json_int_t)threads, "isa", isa, "placement",
                      placement_name(usual), "bytes_up", (json_int_t)(bench->bytes_up / runs),
                      "bytes_deployed", (json_int_t)bench->bytes_deployed, "weight_bytes",
                      (json_int_t)model_weight_bytes(bench->lanes.lanes->session->model)),
            error);
    printf("median %.3f ms, p99 %.3f ms, fastest %.3f ms, %.1f a second (%zu runs, %zu thread%s, "
           "%s, %s",
           middle, p99, times[0], rate, runs, threads, threads == 1 ? "" : "s", isa,
           placement_name(usual));
    if (bench->bytes_up)
        printf(", %s up", bytes_text(bench->bytes_up / runs).text);
    puts(")");
    return true;
}

static bool run(Options *options, Error *error) {
    long runs = 0;
    Model *model = option_number(&runs, options, FLAG_RUNS, MOST_RUNS, error)
                       ? open_model(options, error)
                       : nullptr;
    if (!model)
        return false;
    Bench bench = {model, .lock = PTHREAD_MUTEX_INITIALIZER};
    bool ok = prepare(&bench, model, (size_t)runs, options, error);
    cleave_model_free(model); /* the sessions hold it */
    ok = ok && measure(&bench, (size_t)runs, error) &&
         print_summary(&bench, option_text(options, FLAG_JSON), error);
    if (ok)
        lanes_advise(&bench.lanes);
    buffer_free(&bench.latencies);
    lanes_close(&bench.lanes);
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
    (SESSION_FLAGS & ~TAKES(FLAG_DROP_AFTER)) | TAKES(FLAG_PRECISION) | TAKES(FLAG_RUNS) |
        TAKES(FLAG_JSON) | TAKES(FLAG_SHAPE),
    run};
