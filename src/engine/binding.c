/* Checks a request's inputs against a model, and enters them in a table of its values. */
#include "engine/model.h"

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

static ShortText input_names(const Graph *graph) {
    ShortText names = {""};
    for (size_t i = 0; i < graph->inputs.count; i++)
        text_append(names.text, sizeof names.text, "%s'%s'", i ? ", " : "",
                    graph->values[graph->inputs.ids[i]].name);
    return names;
}

bool model_bind_inputs(const Model *model, Tensor *values, const cleave_tensor *inputs,
                       size_t count, Error *error) {
    const Graph *graph = &model->graph;
    if (count != graph->inputs.count)
        return FAIL(error, CLEAVE_ERROR_USAGE, "the model takes %zu input%s (%s), but got %zu",
                    graph->inputs.count, graph->inputs.count == 1 ? "" : "s",
                    input_names(graph).text, count);
    for (size_t i = 0; i < count; i++)
        values[graph->inputs.ids[i]].data = nullptr;
    for (size_t i = 0; i < count; i++) {
        int id = inputs[i].name ? graph_find(graph, inputs[i].name) : graph->inputs.ids[i];
        if (id_list_index(graph->inputs, id) == NONE)
            return FAIL(error, CLEAVE_ERROR_USAGE, "the model has no input '%s'; it takes %s",
                        inputs[i].name, input_names(graph).text);
        if (!bind_input(&values[id], &inputs[i], &graph->values[id], error))
            return false;
    }
    return true;
}

bool model_bind_image(const Model *model, Tensor *values, ImageFile file, Error *error) {
    if (model->image_file == NONE) {
        *error = model->recipe_problem;
        return false;
    }
    Image image;
    values[model->image_file] =
        (Tensor){CLEAVE_UINT8, {1, {(int64_t)file.size}}, (void *)file.data};
    return image_measure(&image, file, error);
}
