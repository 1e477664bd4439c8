#include "engine/session.h"

#include <stdlib.h>

#include "base/clock.h"

void cleave_session_free(cleave_session *session) {
    if (!session)
        return;
    if (session->offload.free)
        session->offload.free(session->offload.state);
    for (size_t i = 0; session->fed_back && i < session->model->graph.inputs.count; i++)
        buffer_free(&session->fed_back[i]);
    free(session->fed_back);
    runner_free(session->image_layers);
    runner_free(session->network);
    workers_free(session->workers);
    if (session->holds_weights)
        model_release_weights(session->model);
    model_release(session->model);
    free(session->values);
    free(session);
}

static bool start(Session *session, int threads, Error *error) {
    Model *model = session->model;
    const Graph *graph = &model->graph;
    session->values = calloc(graph->value_count, sizeof(Tensor));
    session->fed_back = calloc(graph->inputs.count + 1, sizeof(Buffer));
    if (!session->values || !session->fed_back)
        return OUT_OF_MEMORY(error);
    if (!(session->workers = workers_create(threads, error)))
        return false;
    session->network = runner_create(model, session->workers, graph->inputs, graph->outputs, error);
    if (!session->network || model->image_file == NONE)
        return session->network != nullptr;
    session->image_layers =
        runner_create(model, session->workers, model_first_inputs(model), graph->inputs, error);
    return session->image_layers != nullptr;
}

cleave_session *cleave_session_create(cleave_model *model, int threads, cleave_error *error) {
    Session *session = memory_aligned(sizeof *session, error);
    if (!session)
        return nullptr;
    model_hold(model);
    *session = (Session){.model = model, .holds_weights = true};
    if (start(session, threads, error))
        return session;
    cleave_session_free(session);
    return nullptr;
}

bool session_run_locally(Session *session, IdList inputs, Meter *meter, Error *error) {
    bool is_image = !id_list_equal(inputs, session->model->graph.inputs);
    return (!is_image || runner_run(session->image_layers, session->values, meter, error)) &&
           runner_run(session->network, session->values, meter, error);
}

static bool run(Session *session, IdList inputs, Error *error) {
    Meter meter = {};
    const Offload *offload = &session->offload;
    double start = clock_seconds();
    session->has_run = true;
    if (session->holds_weights && !offload->run)
        runner_allow_spending(session->network);
    session->has_outputs = offload->run ? offload->run(offload->state, inputs, &meter, error)
                                        : session_run_locally(session, inputs, &meter, error);
    session->latency_seconds = clock_seconds() - start - meter.setup_seconds;
    if (session->holds_weights && !offload->run && session->has_outputs) {
        if (runner_is_final(session->network))
            model_release_weights(session->model);
        else
            model_set_weights_aside(session->model);
        session->holds_weights = false;
    }
    return session->has_outputs;
}

/* A model with state gets an output back as its input, and running would overwrite that. */
static bool copy_if_fed_back(Session *session, size_t index, Error *error) {
    const Graph *graph = &session->model->graph;
    Tensor *input = &session->values[graph->inputs.ids[index]];
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const Tensor *output = &session->values[graph->outputs.ids[i]];
        if (output == input ||
            (uintptr_t)input->data - (uintptr_t)output->data >= tensor_bytes(output))
            continue;
        Buffer *copy = &session->fed_back[index];
        if (!buffer_resize(copy, tensor_bytes(input), error))
            return false;
        input->data = memmove(copy->data, input->data, copy->size);
        break;
    }
    return true;
}

bool cleave_session_run(cleave_session *session, const cleave_tensor *inputs, size_t count,
                        cleave_error *error) {
    IdList ids = session->model->graph.inputs;
    session->has_outputs = false;
    bool ok = model_bind_inputs(session->model, session->values, inputs, count, error);
    for (size_t i = 0; ok && i < ids.count; i++)
        ok = copy_if_fed_back(session, i, error);
    return ok && run(session, ids, error);
}

bool cleave_session_run_image(cleave_session *session, const void *file, size_t size,
                              cleave_error *error) {
    session->has_outputs = false;
    return model_bind_image(session->model, session->values, (ImageFile){file, size}, error) &&
           run(session, model_first_inputs(session->model), error);
}

cleave_tensor cleave_session_output(const cleave_session *session, size_t index) {
    const Graph *graph = &session->model->graph;
    int id = session->has_outputs ? id_list_at(graph->outputs, index) : NONE;
    return id == NONE ? (cleave_tensor){}
                      : tensor_view(graph->values[id].name, &session->values[id]);
}
