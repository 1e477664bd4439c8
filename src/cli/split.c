/* cleave split */
#include <unistd.h>

#include "base/file.h"
#include "cli/commands.h"
#include "engine/runner.h"
#include "graph/onnx_write.h"

typedef struct {
    const Model *model;
    const char *source, *folder;
    Pool *pool;
    Division division;
    Tensor *inferred;
} Splitting;

/* Past a shape that depends on data, only running shows a tensor's type. This runs on zeros. */
static bool find_late_types(const Splitting *splitting, Tensor *values, Error *error) {
    Model *model = (Model *)splitting->model;
    const Graph *graph = &model->graph;
    IdList late;
    if (!id_list_create(&late, graph->value_count, splitting->pool, error))
        return false;
    for (size_t piece = 0; piece < splitting->division.count; piece++) {
        IdList made = splitting->division.pieces[piece].outputs;
        for (size_t i = 0; i < made.count; i++)
            if (!splitting->inferred[made.ids[i]].type && !graph->values[made.ids[i]].tensor.type)
                id_list_tally(&late, made.ids[i]);
    }
    for (size_t i = 0; late.count > 0 && i < graph->inputs.count; i++) {
        Tensor *input = &values[graph->inputs.ids[i]];
        if (!(input->data = pool_array(splitting->pool, tensor_bytes(input), 1, error)))
            return false;
    }
    Runner *runner = runner_create(model, nullptr, graph->inputs, late, error);
    bool ok = runner && runner_run(runner, values, &(Meter){}, error);
    for (size_t i = 0; ok && i < late.count; i++)
        splitting->inferred[late.ids[i]] = (Tensor){values[late.ids[i]].type, {UNKNOWN}};
    runner_free(runner);
    return ok || FAIL_IN(error, "finding the types at the cut");
}

/* Where an input's size is open, the sizes at the cuts are left open too. */
static bool infer_declarations(Splitting *splitting, const Part *whole, Options *options,
                               Error *error) {
    const Graph *graph = &splitting->model->graph;
    Tensor *values = sample_shapes(splitting->model, options, error);
    Program *program =
        values ? program_plan(splitting->model, whole, values,
                              machine_describe(splitting->model->kernels, nullptr), error)
               : nullptr;
    if (!program)
        return false;
    splitting->inferred = pool_copy(splitting->pool, program->analysis.tensors,
                                    graph->value_count * sizeof(Tensor), error);
    program_free(program);
    bool is_open = false;
    for (size_t i = 0; i < graph->inputs.count; i++)
        is_open |= !shape_is_known(&graph->values[graph->inputs.ids[i]].tensor.shape);
    for (size_t v = 0; splitting->inferred && is_open && v < graph->value_count; v++)
        for (int axis = 0; axis < MAX_RANK; axis++)
            splitting->inferred[v].shape.dims[axis] = UNKNOWN;
    return splitting->inferred && find_late_types(splitting, values, error);
}

static bool divide(Splitting *splitting, Options *options, Error *error) {
    const Graph *graph = &splitting->model->graph;
    Division *division = &splitting->division;
    Words cuts = options->flags[FLAG_CUT];
    const IdList *frontiers = cuts_parse(graph, cuts.items, cuts.count, splitting->pool, error);
    Part whole;
    if (!frontiers ||
        !part_trace(&whole, graph, graph->inputs, graph->outputs, splitting->pool, error) ||
        !part_cut(division, &whole, graph, frontiers, cuts.count, splitting->pool, error))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < division->count; i++)
        if (division->pieces[i].outputs.count > 0)
            division->pieces[kept++] = division->pieces[i];
    division->count = kept;
    return infer_declarations(splitting, &whole, options, error);
}

static bool part_path(Path *path, const Splitting *splitting, size_t index, Error *error) {
    return path_format(path, error, "%s/part_%zu.onnx", splitting->folder, index);
}

static bool check_folder(const Splitting *splitting, Error *error) {
    Path path;
    for (size_t i = 0; i <= splitting->division.count; i++) {
        if (!part_path(&path, splitting, i, error))
            return false;
        if (path_is_same_file(path.text, splitting->source))
            return USAGE(error, "a part would overwrite the model %s", splitting->source);
    }
    if (access(path.text, F_OK) == 0)
        return USAGE(error, "%s is left from a split into more parts: remove it first", path.text);
    return folder_create(splitting->folder, error);
}

/* The recipe goes with the first part, and the labels with the last. */
static bool write_part(const Splitting *splitting, size_t index, const char *recipe, Error *error) {
    const Graph *graph = &splitting->model->graph;
    const Part *part = &splitting->division.pieces[index];
    Property *properties = POOL_NEW(splitting->pool, Property, graph->property_count + 1, error);
    Path path;
    if (!properties || !part_path(&path, splitting, index, error))
        return false;
    size_t count = 0;
    for (const Property *p = graph->properties; p < graph->properties + graph->property_count; p++)
        if (!text_equal(p->key, RECIPE_KEY) &&
            (!text_equal(p->key, LABELS_KEY) || index + 1 == splitting->division.count))
            properties[count++] = *p;
    if (recipe && index == 0)
        properties[count++] = (Property){RECIPE_KEY, recipe};
    if (!onnx_write(&(OnnxExport){graph, part, splitting->inferred, properties, count}, path.text,
                    error))
        return false;
    printf("%s:", path.text);
    for (size_t i = 0; i < part->inputs.count; i++)
        printf(" %s", printable(graph->values[part->inputs.ids[i]].name).text);
    printf(" ->");
    for (size_t i = 0; i < part->outputs.count; i++)
        printf(" %s", printable(graph->values[part->outputs.ids[i]].name).text);
    puts("");
    return true;
}

static bool run(Options *options, Error *error) {
    if (!option_text(options, FLAG_CUT) || !option_text(options, FLAG_OUTPUT))
        return USAGE(error, "split needs --cut TENSOR and --output DIR");
    Model *model = open_model(options, error);
    if (!model)
        return false;
    Splitting splitting = {model, options->operands.items[0], option_text(options, FLAG_OUTPUT),
                           &options->pool};
    char *recipe = model->image_file == NONE ? nullptr : recipe_json(&model->recipe);
    bool ok = divide(&splitting, options, error) && check_folder(&splitting, error);
    for (size_t i = 0; ok && i < splitting.division.count; i++)
        ok = write_part(&splitting, i, recipe, error);
    free(recipe);
    cleave_model_free(model);
    return ok;
}

const Command command_split = {
    "split",
    "MODEL ",
    "cut a model into ONNX files",
    "Writes DIR/part_0.onnx, DIR/part_1.onnx and so on, with the model's own tensor names. What\n"
    "a cut's tensors need comes before it, and any other tensor that crosses it goes along.",
    1,
    1,
    TAKES(FLAG_CUT) | TAKES(FLAG_OUTPUT) | TAKES(FLAG_SHAPE) | RECIPE_FLAGS,
    run};
