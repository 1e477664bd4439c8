/* From flags to a model and its input shapes. */
#include "base/file.h"
#include "cli/commands.h"
#include "graph/onnx_file.h"

enum { MAX_LABELS_BYTES = 64 << 20, ASSUMED_SIDE = 224 };

static bool add_numbers(json_t *recipe, const Options *options, Flag flag, Error *error) {
    const char *text = option_text(options, flag);
    double n[3] = {};
    size_t count = text ? text_numbers(n, 3, text) : 0;
    if (count == 1 || count == 3)
        json_object_set_new(recipe, flag_name(flag),
                            json_pack(count == 1 ? "[f]" : "[fff]", n[0], n[1], n[2]));
    return !text || count % 2 == 1 ||
           USAGE(error, "--%s must be one number, or three like 0.485,0.456,0.406, not '%s'",
                 flag_name(flag), text);
}

/* Gives null if no flag says anything about images. */
static bool recipe_from_flags(char **text, const Options *options, Error *error) {
    long resize = 0, crop = 0;
    if (!option_number(&resize, options, FLAG_RESIZE, INT_MAX, error) ||
        !option_number(&crop, options, FLAG_CROP, INT_MAX, error))
        return false;
    const char *given = option_text(options, FLAG_THRESHOLD);
    double threshold = 0;
    if (given && text_numbers(&threshold, 1, given) != 1)
        return USAGE(error, "--threshold must be a number like 0.25, not '%s'", given);
    json_t *recipe = json_pack(
        "{ss*, so*, so*, ss*, so*, ss*, ss*, so*}", "preset", option_text(options, FLAG_RECIPE),
        "resize", resize ? json_integer(resize) : nullptr, "crop",
        crop ? json_integer(crop) : nullptr, "filter", option_text(options, FLAG_FILTER), "bgr",
        option_text(options, FLAG_BGR) ? json_true() : nullptr, "letterbox",
        option_text(options, FLAG_LETTERBOX), "results", option_text(options, FLAG_RESULTS),
        "threshold", given ? json_real(threshold) : nullptr);
    bool ok = (recipe || USAGE(error, "the names in a recipe must be plain words")) &&
              add_numbers(recipe, options, FLAG_MEAN, error) &&
              add_numbers(recipe, options, FLAG_STD, error);
    *text = ok && json_object_size(recipe) ? json_dumps(recipe, 0) : nullptr;
    json_decref(recipe);
    return ok;
}

char *read_text(const char *path, Pool *pool, Error *error) {
    static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";
    Buffer file = {};
    bool ok = file_read(path, MAX_LABELS_BYTES, &file, error) &&
              (!memchr(file.data, 0, file.size) || INVALID(error, "%s is not UTF-8 text", path));
    char *text = ok ? pool_copy(pool, file.data, file.size, error) : nullptr;
    buffer_free(&file);
    return text && strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? text + 3 : text;
}

static bool read_labels(Model *model, const char *path, Error *error) {
    Pool pool = {};
    const char *text = read_text(path, &pool, error);
    bool ok = text && model_set_labels(model, text, error);
    pool_free(&pool);
    return ok;
}

static Model *load_or_fetch(const Options *options, const char *recipe, Error *error) {
    const char *name = options->operands.items[0];
    Words servers = options->flags[FLAG_EDGE];
    if (servers.count == 0 || strchr(name, '/') || onnx_extension(name) || path_is_file(name))
        return cleave_model_load(name, recipe, error);
    return cleave_model_fetch(servers.items, servers.count, name, recipe, error);
}

Model *open_model(const Options *options, Error *error) {
    static const char *const PRECISIONS[] = {"fp32", "bf16"};
    char *recipe;
    size_t is_bfloat;
    if (!option_choice(&is_bfloat, options, FLAG_PRECISION, PRECISIONS, COUNT_OF(PRECISIONS),
                       error) ||
        !recipe_from_flags(&recipe, options, error))
        return nullptr;
    Model *model = load_or_fetch(options, recipe, error);
    free(recipe);
    const char *labels = option_text(options, FLAG_LABELS);
    if (!model || ((!labels || read_labels(model, labels, error)) &&
                   (!is_bfloat || cleave_model_set_precision(model, CLEAVE_BFLOAT16, error))))
        return model;
    cleave_model_free(model);
    return nullptr;
}

bool read_threads(int *threads, const Options *options, Error *error) {
    long number = 0;
    bool ok = option_number(&number, options, FLAG_THREADS, MAX_THREADS, error);
    *threads = (int)number;
    return ok;
}

static bool read_shape(Tensor *values, const Graph *graph, const char *text, Pool *pool,
                       Error *error) {
    const char *equals = strrchr(text, '=');
    const char *name = equals ? pool_copy(pool, text, (size_t)(equals - text), error) : "";
    if (!name)
        return false;
    int id = equals                     ? graph_find(graph, name)
             : graph->inputs.count == 1 ? graph->inputs.ids[0]
                                        : NONE;
    if (id_list_index(graph->inputs, id) == NONE)
        return USAGE(error, "--shape %s does not name one of the model's inputs", text);
    int64_t dims[MAX_RANK];
    size_t rank = 0;
    char *end;
    for (const char *at = equals ? equals + 1 : text; *at; at = end + strspn(end, "x,")) {
        if (rank == MAX_RANK || (dims[rank++] = strtoll(at, &end, 10)) < 1)
            return USAGE(error, "--shape must look like 1x3x224x224, not '%s'", text);
    }
    return shape_make(&values[id].shape, dims, rank, error) &&
           value_accepts(&graph->values[id], &values[id], error);
}

Tensor *sample_shapes(const Model *model, Options *options, Error *error) {
    const Graph *graph = &model->graph;
    Tensor *values = POOL_NEW(&options->pool, Tensor, graph->value_count, error);
    for (size_t i = 0; values && i < graph->inputs.count; i++)
        values[graph->inputs.ids[i]] = graph->values[graph->inputs.ids[i]].tensor;
    for (size_t i = 0; values && i < options->flags[FLAG_SHAPE].count; i++)
        if (!read_shape(values, graph, options->flags[FLAG_SHAPE].items[i], &options->pool, error))
            return nullptr;
    for (size_t i = 0; values && i < graph->inputs.count; i++) {
        const char *name = graph->values[graph->inputs.ids[i]].name;
        Shape *shape = &values[graph->inputs.ids[i]].shape;
        bool is_open = !shape_is_known(shape);
        if (shape->rank == UNKNOWN) {
            (void)USAGE(error, "the model gives '%s' no shape: add --shape", name);
            return nullptr;
        }
        for (int axis = 0; axis < shape->rank; axis++)
            if (shape->dims[axis] == UNKNOWN)
                shape->dims[axis] = axis == 0                       ? 1
                                    : axis == 1 && shape->rank == 4 ? 3
                                                                    : ASSUMED_SIDE;
        if (!shape_check(shape, error))
            return nullptr;
        if (is_open)
            print_note("taking '%s' as %s; --shape changes that", name, shape_text(shape).text);
    }
    return values;
}
