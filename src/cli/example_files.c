#include "cli/example_files.h"

#include "base/file.h"

enum { MOST_INPUTS = 8 };

static bool load_example(void *state, size_t index, const Tensor **inputs, bool *is_image,
                         Error *error) {
    ExampleFiles *examples = state;
    Request *request = &examples->request;
    const Graph *graph = &examples->model->graph;
    InputFile files[MOST_INPUTS] = {examples->dataset.examples[index].file};
    Path paths[MOST_INPUTS];
    const char *name = path_name(files->path);
    for (size_t i = 1; i < request->count; i++) {
        if (!path_format(&paths[i], error, "%s/%s/%s", examples->folder,
                         graph->values[graph->inputs.ids[i]].name, name))
            return false;
        files[i].path = paths[i].text;
    }
    if (!request_load(request, files, error))
        return false;
    request_show_recipe(request, examples->model);
    examples->file =
        (Tensor){CLEAVE_UINT8, {1, {(int64_t)request->files->size}}, request->files->data};
    *is_image = request->is_image;
    *inputs = request->is_image ? &examples->file : request->tensors;
    return true;
}

static const char *example_name(void *state, size_t index) {
    return ((const ExampleFiles *)state)->dataset.examples[index].file.path;
}

bool example_files_open(ExampleFiles *examples, ExampleSource *source, Options *options,
                        Error *error) {
    const Graph *graph = &examples->model->graph;
    size_t inputs = graph->inputs.count;
    Path first;
    if (inputs > MOST_INPUTS)
        return UNSUPPORTED(error, "--data is for models with up to %d inputs", MOST_INPUTS);
    if (inputs > 1 && !path_format(&first, error, "%s/%s", examples->folder,
                                   graph->values[graph->inputs.ids[0]].name))
        return false;
    if (!dataset_list(&examples->dataset, inputs > 1 ? first.text : examples->folder,
                      examples->model, &options->pool, error))
        return inputs > 1 &&
               FAIL_IN(error, "--data needs a subfolder for each of the model's inputs");
    size_t count = examples->dataset.count;
    int *labels = POOL_NEW(&options->pool, int, count, error);
    for (size_t i = 0; labels && i < count; i++)
        labels[i] = examples->dataset.examples[i].label;
    *source = (ExampleSource){count, labels, load_example, example_name, examples};
    return labels && dataset_check_kept(&examples->dataset, options, FLAG_OUTPUT, error) &&
           dataset_check_kept(&examples->dataset, options, FLAG_HTML, error) &&
           request_start(&examples->request, inputs, error);
}
