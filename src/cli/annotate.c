/* cleave annotate */
#include "base/file.h"
#include "cli/commands.h"
#include "graph/onnx_metadata.h"

static bool folder_of(Path *folder, const char *path, Error *error) {
    return path_format(folder, error, "%.*s.", (int)(path_name(path) - path), path);
}

static bool check_external_data(const Graph *graph, const char *source, const char *target,
                                Error *error) {
    Path from, to;
    if (!folder_of(&from, source, error) || !folder_of(&to, target, error))
        return false;
    for (size_t v = 0; v < graph->value_count; v++)
        if (graph->values[v].location && !path_is_same_file(from.text, to.text))
            return USAGE(error,
                         "the model keeps weights in %s, so the output must be in its folder",
                         graph->values[v].location);
    return true;
}

static bool annotate(const Model *model, const char *recipe, Options *options, Error *error) {
    const char *source = options->operands.items[0], *target = option_text(options, FLAG_OUTPUT);
    const char *labels = option_text(options, FLAG_LABELS);
    Property properties[2];
    size_t count = 0;
    if (recipe)
        properties[count++] = (Property){RECIPE_KEY, recipe};
    if (labels && !(labels = read_text(labels, &options->pool, error)))
        return false;
    if (labels)
        properties[count++] = (Property){LABELS_KEY, labels};
    if (count == 0)
        return USAGE(error, "there is nothing to save: give a recipe's flags or --labels");
    if (!check_external_data(&model->graph, source, target, error) ||
        !onnx_copy_with_metadata(source, target, properties, count, error))
        return false;
    printf("%s: %s; %zu labels\n", target, recipe ? recipe_text(&model->recipe).text : "no recipe",
           model->label_count);
    return true;
}

static bool run(Options *options, Error *error) {
    if (!option_text(options, FLAG_OUTPUT))
        return USAGE(error, "annotate needs --output FILE, which may be the model itself");
    Model *model = open_model(options, error);
    if (!model)
        return false;
    char *recipe = model->image_file == NONE ? nullptr : recipe_json(&model->recipe);
    bool ok = (recipe || model->image_file == NONE || OUT_OF_MEMORY(error)) &&
              annotate(model, recipe, options, error);
    free(recipe);
    cleave_model_free(model);
    return ok;
}

const Command command_annotate = {
    "annotate",
    "MODEL ",
    "save an image recipe and labels into a model",
    "Writes the model to --output with the recipe and the labels in its metadata, so that images\n"
    "need no flags. Nothing else in the file changes.",
    1,
    1,
    TAKES(FLAG_OUTPUT) | TAKES(FLAG_LABELS) | RECIPE_FLAGS,
    run};
