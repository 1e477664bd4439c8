#include "device/survey.h"

#include "base/clock.h"

/* The first run is cold, but a slow machine is not kept for more. */
enum { MOST_RUNS = 4, ENOUGH_SECONDS = 1 };

typedef struct {
    Session *session;
    const Part *whole;
    Remote *remote; /* or NULL to run here */
    RemotePart deployed;
    size_t *value_bytes;
} Subject;

static const double *least_layer_times(Subject *subject, Pool *pool, Error *error) {
    size_t count = subject->session->model->graph.node_count;
    double *least = POOL_NEW(pool, double, count, error);
    Meter meter = {0, POOL_NEW(pool, double, count, error), subject->value_bytes};
    if (!least || !meter.node_seconds)
        return NULL;
    double start = clock_seconds();
    for (int run = 0;
         run < MOST_RUNS && clock_seconds() - start - meter.setup_seconds < ENOUGH_SECONDS; run++) {
        memset(meter.node_seconds, 0, count * sizeof(double));
        if (subject->remote
                ? !remote_run(subject->remote, &subject->deployed, subject->session->values, &meter,
                              error)
                : !session_run_locally(subject->session, subject->whole->inputs, &meter, error))
            return NULL;
        for (size_t n = 0; n < count; n++)
            least[n] = run ? fmin(least[n], meter.node_seconds[n]) : meter.node_seconds[n];
    }
    return least;
}

bool survey_device(Costs *costs, Session *session, const Part *whole, Pool *pool, Error *error) {
    size_t *bytes = POOL_NEW(pool, size_t, session->model->graph.value_count, error);
    if (!bytes)
        return false;
    for (size_t i = 0; i < whole->inputs.count; i++)
        bytes[whole->inputs.ids[i]] = tensor_bytes(&session->values[whole->inputs.ids[i]]);
    costs->value_bytes = bytes;
    costs->device_seconds =
        least_layer_times(&(Subject){session, whole, .value_bytes = bytes}, pool, error);
    return costs->device_seconds != NULL;
}

bool survey_edge(Costs *costs, Session *session, Remote *remote, const Part *whole, Pool *pool,
                 Error *error) {
    /* An output that is also an input must go on pointing at the caller's data. */
    Buffer before = {0};
    Subject subject = {session, whole, remote, {whole}};
    bool ok = buffer_append(&before, session->values,
                            session->model->graph.value_count * sizeof(Tensor), error) &&
              remote_measure_link(remote, &costs->link, error) &&
              (costs->edge_seconds = least_layer_times(&subject, pool, error));
    if (before.size)
        memcpy(session->values, before.data, before.size);
    buffer_free(&before);
    buffer_free(&subject.deployed.reply);
    return ok;
}
