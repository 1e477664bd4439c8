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
        return session->network != NULL;
    session->image_layers =
        runner_create(model, session->workers, model_first_inputs(model), graph->inputs, error);
    return session->image_layers != NULL;
}

cleave_session *cleave_session_create(cleave_model *model, int threads, cleave_error *error) {
    Session *session = memory_aligned(sizeof *session, error);
    if (!session)
        return NULL;
    model_hold(model);
    *session = (Session){.model = model, .holds_weights = true};
    if (start(session, threads, error))
        return session;
    cleave_session_free(session);
    return NULL;
}

bool session_run_locally(Session *session, IdList inputs, Meter *meter, Error *error) {
    bool is_image = !id_list_equal(inputs, session->model->graph.inputs);
    return (!is_image || runner_run(session->image_layers, session->values, meter, error)) &&
           runner_run(session->network, session->values, meter, error);
}

static bool run(Session *session, IdList inputs, Error *error) {
    Meter meter = {0};
    const Offload *offload = &session->offload;
    double start = clock_seconds();
    session->has_run = true;
    session->has_outputs = offload->run ? offload->run(offload->state, inputs, &meter, error)
                                        : session_run_locally(session, inputs, &meter, error);
    session->latency_seconds = clock_seconds() - start - meter.setup_seconds;
    if (session->holds_weights && !offload->run && runner_is_final(session->network)) {
        model_release_weights(session->model);
        session->holds_weights = false;
    }
    return session->has_outputs;
}

static bool bind_input(Tensor *tensor, const cleave_tensor *given, const Value *input,
                       Error *error) {
    static const char NOTHING;
    if (tensor->data)
        return FAIL(error, CLEAVE_ERROR_USAGE, "the input '%s' is given twice", input->name);
    if (!shape_make(&tensor->shape, given->dims, (size_t)given->rank, error))
        return FAIL_IN(error, "the input '%s'", input->name);
    tensor->type = given->type;
    if (!value_accepts(input, tensor, error))
        return false;
    tensor->data = (void *)(tensor_bytes(tensor) == 0 ? &NOTHING : given->data);
    return tensor->data ||
           FAIL(error, CLEAVE_ERROR_USAGE, "the input '%s' has no data", input->name);
}

/* A model with state gets an output back as its input, and running would overwrite that. */
static bool copy_if_fed_back(Session *session, int id, Error *error) {
    const Graph *graph = &session->model->graph;
    Tensor *input = &session->values[id];
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const Tensor *output = &session->values[graph->outputs.ids[i]];
        if (output == input ||
            (uintptr_t)input->data - (uintptr_t)output->data >= tensor_bytes(output))
            continue;
        Buffer *copy = &session->fed_back[id_list_index(graph->inputs, id)];
        if (!buffer_resize(copy, tensor_bytes(input), error))
            return false;
        input->data = memmove(copy->data, input->data, copy->size);
        break;
    }
    return true;
}

static ShortText input_names(const Graph *graph) {
    ShortText names = {""};
    for (size_t i = 0; i < graph->inputs.count; i++)
        text_append(names.text, sizeof names.text, "%s'%s'", i ? ", " : "",
                    graph->values[graph->inputs.ids[i]].name);
    return names;
}

bool cleave_session_run(cleave_session *session, const cleave_tensor *inputs, size_t count,
                        cleave_error *error) {
    const Graph *graph = &session->model->graph;
    session->has_outputs = false;
    if (count != graph->inputs.count)
        return FAIL(error, CLEAVE_ERROR_USAGE, "the model takes %zu input%s (%s), but got %zu",
                    graph->inputs.count, graph->inputs.count == 1 ? "" : "s",
                    input_names(graph).text, count);
    for (size_t i = 0; i < count; i++)
        session->values[graph->inputs.ids[i]].data = NULL;
    for (size_t i = 0; i < count; i++) {
        int id = inputs[i].name ? graph_find(graph, inputs[i].name) : graph->inputs.ids[i];
        if (id_list_index(graph->inputs, id) == NONE)
            return FAIL(error, CLEAVE_ERROR_USAGE, "the model has no input '%s'; it takes %s",
                        inputs[i].name, input_names(graph).text);
        if (!bind_input(&session->values[id], &inputs[i], &graph->values[id], error) ||
            !copy_if_fed_back(session, id, error))
            return false;
    }
    return run(session, graph->inputs, error);
}

bool cleave_session_run_image(cleave_session *session, const void *file, size_t size,
                              cleave_error *error) {
    const Model *model = session->model;
    session->has_outputs = false;
    if (model->image_file == NONE) {
        *error = model->recipe_problem;
        return false;
    }
    Image image;
    if (!image_measure(&image, (ImageFile){file, size}, error))
        return false;
    session->values[model->image_file] = (Tensor){CLEAVE_UINT8, {1, {(int64_t)size}}, (void *)file};
    return run(session, model_first_inputs(model), error);
}

cleave_tensor cleave_session_output(const cleave_session *session, size_t index) {
    const Graph *graph = &session->model->graph;
    int id = session->has_outputs ? id_list_at(graph->outputs, index) : NONE;
    return id == NONE ? (cleave_tensor){0}
                      : tensor_view(graph->values[id].name, &session->values[id]);
}
