/* cleave inspect */
#include "cli/commands.h"
#include "engine/program.h"
#include "graph/cut_size.h"
#include "net/message.h"

typedef struct {
    const Model *model;
    const Graph *graph;
    Part whole;
    Program *program;
    const size_t *cut_bytes;
} Inspection;

typedef struct {
    double macs;
    size_t weights, zeros, sparse_layers;
} Totals;

static const Layer *layer_at(const Inspection *inspection, int node) {
    return &inspection->program->analysis.layers[node];
}

static const char *output_name(const Inspection *inspection, int node) {
    return inspection->graph->values[inspection->graph->nodes[node].outputs.ids[0]].name;
}

/* The node that does this one's work as part of its own, or NONE. */
static int fused_into(const Inspection *inspection, int node) {
    int host = inspection->program->schedule.host_of[node];
    return host == node ? NONE : host;
}

static const char *kernel_name(const Inspection *inspection, int node) {
    const Layer *layer = layer_at(inspection, node);
    if (analysis_is_folded(&inspection->program->analysis, node))
        return "folded";
    if (analysis_is_left(&inspection->program->analysis, node))
        return "chosen when it runs";
    if (fused_into(inspection, node) != NONE)
        return "fused";
    return layer->is_view ? "view" : layer->choice.kernel ? layer->choice.kernel : "standard";
}

static double zero_share(size_t zeros, size_t weights) {
    return weights ? (double)zeros / (double)weights : 0;
}

static Totals add_up(const Inspection *inspection) {
    Totals totals = {};
    for (size_t i = 0; i < inspection->whole.nodes.count; i++) {
        const Layer *layer = layer_at(inspection, inspection->whole.nodes.ids[i]);
        totals.macs += layer->macs;
        totals.weights += layer->weight_count;
        totals.zeros += layer->zero_count;
        totals.sparse_layers += layer->choice.is_sparse;
    }
    return totals;
}

static json_t *attribute_json(const Attribute *attribute) {
    if (attribute->kind == ATTRIBUTE_STRING)
        return json_text(attribute->string);
    if (attribute->kind == ATTRIBUTE_STRINGS)
        return json_null();
    bool is_real = attribute->kind == ATTRIBUTE_FLOAT || attribute->kind == ATTRIBUTE_FLOATS;
    bool is_single = attribute->kind == ATTRIBUTE_FLOAT || attribute->kind == ATTRIBUTE_INT;
    json_t *list = is_single ? nullptr : json_array();
    for (size_t i = 0; i < attribute->count; i++) {
        json_t *item =
            is_real ? json_finite(attribute->floats[i]) : json_integer(attribute->ints[i]);
        if (is_single)
            return item;
        json_array_append_new(list, item);
    }
    return list;
}

static json_t *tensors_json(const Inspection *inspection, IdList ids) {
    json_t *list = json_array();
    for (size_t i = 0; i < ids.count; i++) {
        if (ids.ids[i] == NONE)
            continue;
        const Value *value = &inspection->graph->values[ids.ids[i]];
        const Tensor *tensor = &inspection->program->analysis.tensors[ids.ids[i]];
        json_t *item = tensor_json(json_text(value->name), tensor);
        json_object_set_new(item, "bytes", json_integer((json_int_t)tensor_bytes(tensor)));
        json_object_set_new(item, "is_weight", json_boolean(value->is_weight));
        json_array_append_new(list, item);
    }
    return list;
}

static json_t *layer_json(const Inspection *inspection, int n) {
    const Node *node = &inspection->graph->nodes[n];
    const Layer *layer = layer_at(inspection, n);
    int host = fused_into(inspection, n);
    json_t *attributes = json_object();
    for (size_t i = 0; i < node->attribute_count; i++)
        json_object_set_new(attributes, node->attributes[i].name,
                            attribute_json(&node->attributes[i]));
    return json_pack(
        "{so, ss, so, so, so, sI, sI, sf, sI, ss, sb, ss, so, ss}", "name", json_text(node->name),
        "op", node->type, "inputs", tensors_json(inspection, node->inputs), "outputs",
        tensors_json(inspection, node->outputs), "attributes", attributes, "macs",
        (json_int_t)layer->macs, "weights", (json_int_t)layer->weight_count, "sparsity",
        zero_share(layer->zero_count, layer->weight_count), "cut_bytes",
        (json_int_t)inspection->cut_bytes[n], "kernel", kernel_name(inspection, n), "sparse",
        layer->choice.is_sparse, "layout",
        layout_name(layer_at(inspection, host == NONE ? n : host)->layout), "fused_into",
        json_text(host == NONE ? nullptr : output_name(inspection, host)), "reason",
        layer->choice.reason.text);
}

static json_t *inspection_json(const Inspection *inspection) {
    const Model *model = inspection->model;
    Totals totals = add_up(inspection);
    json_t *layers = json_array();
    for (size_t i = 0; i < inspection->whole.nodes.count; i++)
        json_array_append_new(layers, layer_json(inspection, inspection->whole.nodes.ids[i]));
    return json_pack(
        "{sI, ss, so, so, so, sI, sI, sf, sI, so}", "opset", (json_int_t)inspection->graph->opset,
        "isa", model->kernels->name, "inputs", tensors_json(inspection, inspection->whole.inputs),
        "outputs", tensors_json(inspection, inspection->whole.outputs), "recipe",
        json_text(model->image_file == NONE ? nullptr : recipe_text(&model->recipe).text), "macs",
        (json_int_t)totals.macs, "weights", (json_int_t)totals.weights, "sparsity",
        zero_share(totals.zeros, totals.weights), "arena_bytes",
        (json_int_t)inspection->program->schedule.arena_bytes, "layers", layers);
}

static ShortText count_text(double count) {
    static const char *const UNITS[] = {"", "K", "M", "G", "T"};
    ShortText result = {""};
    size_t unit = 0;
    for (; count >= 999.5 && unit + 1 < COUNT_OF(UNITS); unit++)
        count /= 1000;
    if (count > 0)
        text_append(result.text, sizeof result.text, "%.3g%s", count, UNITS[unit]);
    return result;
}

static void print_row(const Inspection *inspection, int n, int name_width) {
    const Layer *layer = layer_at(inspection, n);
    ShortText zeros = {""};
    if (layer->weight_count)
        text_append(zeros.text, sizeof zeros.text, "%.0f%%",
                    100 * zero_share(layer->zero_count, layer->weight_count));
    printf("%-*s  %-18s %-15s %6s %7s %5s %9s  %s", name_width,
           printable(output_name(inspection, n)).text, layer->node->type,
           layer->outputs->type ? shape_text(&layer->outputs->shape).text : "?",
           count_text(layer->macs).text, count_text((double)layer->weight_count).text, zeros.text,
           bytes_text(inspection->cut_bytes[n]).text, kernel_name(inspection, n));
    if (layer->layout != LAYOUT_PLAIN)
        printf(", %s", layout_name(layer->layout));
    printf("%s%s\n", *layer->choice.reason.text ? ": " : "", layer->choice.reason.text);
}

static void print_tensors(const Inspection *inspection, const char *title, IdList ids) {
    for (size_t i = 0; i < ids.count; i++) {
        const Tensor *tensor = &inspection->program->analysis.tensors[ids.ids[i]];
        printf("%-8s%s: %s %s (%s)\n", title,
               printable(inspection->graph->values[ids.ids[i]].name).text, type_name(tensor->type),
               shape_text(&tensor->shape).text, bytes_text(tensor_bytes(tensor)).text);
    }
}

static void print_table(const Inspection *inspection) {
    const Model *model = inspection->model;
    IdList nodes = inspection->whole.nodes;
    int name_width = sizeof "tensor" - 1;
    for (size_t i = 0; i < nodes.count; i++)
        name_width =
            MAX(name_width, (int)strlen(printable(output_name(inspection, nodes.ids[i])).text));
    printf("%-*s  %-18s %-15s %6s %7s %5s %9s  %s\n", name_width, "tensor", "operator", "shape",
           "MACs", "weights", "zeros", "cut", "kernel");
    for (size_t i = 0; i < nodes.count; i++)
        if (!analysis_is_folded(&inspection->program->analysis, nodes.ids[i]))
            print_row(inspection, nodes.ids[i], name_width);
    puts("");
    if (model->image_file != NONE)
        printf("%-8s%s\n", "image", recipe_text(&model->recipe).text);
    print_tensors(inspection, "input", inspection->whole.inputs);
    print_tensors(inspection, "output", inspection->whole.outputs);
    Totals totals = add_up(inspection);
    if (totals.weights)
        printf("%-8s%s MACs, %s weights (%.0f%% zeros), %zu sparse layers\n", "total",
               count_text(totals.macs).text, count_text((double)totals.weights).text,
               100 * zero_share(totals.zeros, totals.weights), totals.sparse_layers);
    printf("%-8s%s kernels, an arena of %s\n", "engine", model->kernels->name,
           bytes_text(inspection->program->schedule.arena_bytes).text);
}

static bool inspect(Inspection *inspection, Options *options, Error *error) {
    const Graph *graph = inspection->graph;
    int threads;
    const Tensor *values = sample_shapes(inspection->model, options, error);
    if (!values || !read_threads(&threads, options, error) ||
        !part_trace(&inspection->whole, graph, graph->inputs, graph->outputs, &options->pool,
                    error))
        return false;
    Workers *workers = workers_create(threads, error);
    if (workers)
        inspection->program =
            program_plan(inspection->model, &inspection->whole, values,
                         machine_describe(inspection->model->kernels, workers), error);
    workers_free(workers);
    return inspection->program &&
           (inspection->cut_bytes =
                cut_sizes(&inspection->whole, graph, inspection->program->analysis.tensors,
                          &options->pool, error));
}

static bool run(Options *options, Error *error) {
    Model *model = open_model(options, error);
    if (!model)
        return false;
    Inspection inspection = {model, &model->graph};
    bool ok = inspect(&inspection, options, error);
    if (ok && option_text(options, FLAG_JSON))
        ok = print_json(inspection_json(&inspection), error);
    else if (ok)
        print_table(&inspection);
    program_free(inspection.program);
    cleave_model_free(model);
    return ok;
}

const Command command_inspect = {
    "inspect",
    "MODEL ",
    "show a model's layers, cuts and kernels",
    "Lists each layer by the tensor that it makes, with the bytes that would cross a cut there,\n"
    "and the kernel that runs it on this machine and why.",
    1,
    1,
    TAKES(FLAG_JSON) | TAKES(FLAG_SHAPE) | TAKES(FLAG_THREADS) | TAKES(FLAG_PRECISION) |
        RECIPE_FLAGS,
    run};
