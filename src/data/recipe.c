#include "data/recipe.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <strings.h>

#include "base/sizes.h"

enum { RECIPE_VERSION = 1, LARGEST_SIDE = 16384 };

const char *const RESULTS_NAMES[] = {"plain", "yolov5", "yolov8", "yolov10",
                                     "yolox", "ssd",    "mask",   nullptr};

#define YOLO .filter = FILTER_OPENCV, .letterbox = LETTERBOX_CENTRE

static const char *const PRESET_NAMES[] = {"imagenet", "yolov5", "yolov8",
                                           "yolov10",  "yolox",  nullptr};
static const Recipe PRESETS[] = {
    {256, 224, FILTER_BILINEAR, 3, 3, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}},
    {YOLO, .results = RESULTS_YOLOV5},
    {YOLO, .results = RESULTS_YOLOV8},
    {YOLO, .results = RESULTS_YOLOV10},
    {.filter = FILTER_OPENCV,
     .std_count = 1,
     .std = {1. / 255, 1. / 255, 1. / 255},
     .is_bgr = true,
     .letterbox = LETTERBOX_CORNER,
     .results = RESULTS_YOLOX},
};

/* Leaves the index alone if there is no word. */
static bool read_word(unsigned *index, const char *word, const char *key, const char *const *names,
                      Error *error) {
    ShortText all = {""};
    for (unsigned i = 0; word && names[i]; i++) {
        if (strcasecmp(word, names[i]) == 0)
            return *index = i, true;
        text_append(all.text, sizeof all.text, "%s%s", i ? ", " : "", names[i]);
    }
    return !word || INVALID(error, "there is no %s named '%s', only %s", key, word, all.text);
}

static bool read_share(double *share, const json_t *value, const char *key, Error *error) {
    *share = value ? json_number_value(value) : *share;
    return !value || (*share > 0 && *share <= 1) ||
           INVALID(error, "'%s' must be above 0 and at most 1", key);
}

static bool read_side(int64_t *side, const json_t *value, const char *key, Error *error) {
    if (!value)
        return true;
    *side = json_integer_value(value);
    return (json_is_integer(value) && *side >= 0 && *side <= LARGEST_SIDE) ||
           INVALID(error, "'%s' must be a whole number of pixels, up to %d", key, LARGEST_SIDE);
}

static bool read_triple(double numbers[3], size_t *count, const json_t *value, const char *key,
                        Error *error) {
    if (!value)
        return true;
    *count = json_is_array(value) ? json_array_size(value) : 1;
    for (size_t i = 0; i < 3; i++) {
        const json_t *number =
            json_is_array(value) ? json_array_get(value, *count == 1 ? 0 : i) : value;
        if (!json_is_number(number) || *count > 3)
            return INVALID(error, "'%s' must be one number, or three for red, green and blue", key);
        numbers[i] = json_number_value(number);
    }
    return true;
}

static bool read_object(Recipe *recipe, json_t *object, Error *error) {
    const json_t *version = json_object_get(object, "version");
    if (version && json_integer_value(version) != RECIPE_VERSION)
        return UNSUPPORTED(error, "this Cleave reads only version %d", RECIPE_VERSION);
    json_t *resize = nullptr, *crop = nullptr, *mean = nullptr, *std = nullptr, *bgr = nullptr;
    json_t *threshold = nullptr, *overlap = nullptr;
    const char *preset = nullptr, *filter = nullptr, *letterbox = nullptr, *results = nullptr;
    json_error_t problem;
    if (json_unpack_ex(object, &problem, 0,
                       "{s?o, s?s, s?o, s?o, s?s, s?o, s?o, s?o, s?s, s?s, s?o, s?o !}", "version",
                       &version, "preset", &preset, "resize", &resize, "crop", &crop, "filter",
                       &filter, "mean", &mean, "std", &std, "bgr", &bgr, "letterbox", &letterbox,
                       "results", &results, "threshold", &threshold, "overlap", &overlap) != 0)
        return INVALID(error, "%s", problem.text);
    unsigned chosen = 0;
    if (!read_word(&chosen, preset, "preset", PRESET_NAMES, error))
        return false;
    if (preset)
        *recipe = PRESETS[chosen];
    if (bgr && !json_is_boolean(bgr))
        return INVALID(error, "'bgr' must be true or false");
    recipe->is_bgr = bgr ? json_is_true(bgr) : recipe->is_bgr;
    return read_side(&recipe->resize, resize, "resize", error) &&
           read_side(&recipe->crop, crop, "crop", error) &&
           (!filter || filter_parse(&recipe->filter, filter, error)) &&
           read_word(&recipe->letterbox, letterbox, "letterbox", LETTERBOX_NAMES, error) &&
           read_word(&recipe->results, results, "kind of results", RESULTS_NAMES, error) &&
           read_share(&recipe->threshold, threshold, "threshold", error) &&
           read_share(&recipe->overlap, overlap, "overlap", error) &&
           read_triple(recipe->mean, &recipe->mean_count, mean, "mean", error) &&
           read_triple(recipe->std, &recipe->std_count, std, "std", error);
}

bool recipe_read(Recipe *recipe, const char *json, Error *error) {
    json_error_t problem;
    json_t *object = json_loads(json, JSON_REJECT_DUPLICATES, &problem);
    bool ok = object ? read_object(recipe, object, error)
                     : INVALID(error, "not valid JSON: %s", problem.text);
    json_decref(object);
    return ok;
}

static json_t *triple_json(const double numbers[3], size_t count) {
    return count == 0 ? nullptr
                      : json_pack(count == 1 ? "[f]" : "[fff]", numbers[0], numbers[1], numbers[2]);
}

char *recipe_json(const Recipe *recipe) {
    json_t *object = json_pack("{si, sI, sI, ss, so*, so*, sb}", "version", RECIPE_VERSION,
                               "resize", (json_int_t)recipe->resize, "crop",
                               (json_int_t)recipe->crop, "filter", filter_name(recipe->filter),
                               "mean", triple_json(recipe->mean, recipe->mean_count), "std",
                               triple_json(recipe->std, recipe->std_count), "bgr", recipe->is_bgr);
    if (recipe->letterbox)
        json_object_set_new(object, "letterbox", json_string(LETTERBOX_NAMES[recipe->letterbox]));
    if (recipe->results)
        json_object_update_new(object, json_pack("{ss, sf, sf}", "results",
                                                 RESULTS_NAMES[recipe->results], "threshold",
                                                 recipe->threshold, "overlap", recipe->overlap));
    char *text = json_dumps(object, JSON_REAL_PRECISION(15));
    json_decref(object);
    return text;
}

static double largest(const double numbers[3]) {
    return MAX(numbers[0], MAX(numbers[1], numbers[2]));
}

/* No mean or deviation of values from 0 to 1 is above 1, so such numbers count pixels to 255. */
static bool counts_to_255(const Recipe *recipe) {
    return largest(recipe->mean) > 1 || largest(recipe->std) > 1;
}

static bool check_statistics(const Recipe *recipe, Error *error) {
    for (size_t c = 0; c < recipe->std_count; c++)
        if (!(recipe->std[c] > 1e-30))
            return INVALID(error, "'std' must be above zero");
    bool mean_is_small = largest(recipe->mean) > 0 && largest(recipe->mean) < 1;
    bool std_is_small = recipe->std_count > 0 && largest(recipe->std) < 1;
    if (counts_to_255(recipe) && (mean_is_small || std_is_small))
        return INVALID(error, "one of 'mean' and 'std' is for pixels from 0 to 255 and the other "
                              "for pixels from 0 to 1; give both in the same unit");
    if (recipe->type == CLEAVE_UINT8 && (recipe->mean_count || recipe->std_count))
        return INVALID(error,
                       "the model takes uint8 pixels as they are, so it has no 'mean' or 'std'");
    if (recipe->channels == 1 && (recipe->mean_count > 1 || recipe->std_count > 1))
        return INVALID(error,
                       "the model takes gray images, so 'mean' and 'std' are one number each");
    return true;
}

static bool fit_side(int64_t *side, const Recipe *recipe, int64_t declared) {
    *side = recipe->crop ? recipe->crop : MAX(declared, 0);
    return declared == UNKNOWN || *side == declared;
}

static bool is_colour_count(int64_t size) { return size == 1 || size == 3; }

bool recipe_fit(Recipe *recipe, const Graph *graph, Error *error) {
    if (graph->inputs.count != 1)
        return INVALID(error, "the model has %zu inputs, and an image fills one",
                       graph->inputs.count);
    const Value *input = &graph->values[graph->inputs.ids[0]];
    Shape shape = input->tensor.shape;
    if (shape.rank == UNKNOWN)
        shape = (Shape){4, {UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN}};
    bool is_last = !is_colour_count(shape.dims[1]) && is_colour_count(shape.dims[3]);
    int64_t channels = shape.dims[is_last ? 3 : 1];
    recipe->channels = channels == UNKNOWN ? 3 : channels;
    recipe->has_channels_last = is_last;
    recipe->type = input->tensor.type;
    recipe->threshold = recipe->threshold                 ? recipe->threshold
                        : recipe->results == RESULTS_MASK ? 0.5
                                                          : 0.25;
    recipe->overlap = recipe->overlap ? recipe->overlap : 0.45;
    if ((!type_is_real(recipe->type) && recipe->type != CLEAVE_UINT8) || shape.rank != 4 ||
        shape.dims[0] > 1 || !is_colour_count(recipe->channels))
        return UNSUPPORTED(error,
                           "an image becomes floats or uint8, as 1xCxHxW or 1xHxWxC with 1 or 3 "
                           "channels, but '%s' is %s %s",
                           input->name, type_name(input->tensor.type), shape_text(&shape).text);
    if (!fit_side(&recipe->height, recipe, shape.dims[2 - is_last]) ||
        !fit_side(&recipe->width, recipe, shape.dims[3 - is_last]))
        return INVALID(error, "a crop of %" PRId64 " does not fit the model's input, %s",
                       recipe->crop, shape_text(&shape).text);
    int64_t shorter = MIN(recipe->height, recipe->width);
    if (recipe->letterbox && (recipe->resize || shorter == 0))
        return INVALID(error, "a letterbox takes no 'resize', and needs 'crop' for its size where "
                              "the model leaves that open");
    if (recipe->resize && recipe->resize < shorter)
        return INVALID(error, "a resize to %" PRId64 " leaves too little for a crop of %" PRId64,
                       recipe->resize, shorter);
    return check_statistics(recipe, error);
}

/* With no resize or crop to reach the model's size by, the image is stretched to it. */
static bool stretches(const Recipe *recipe) { return !recipe->resize && !recipe->crop; }

FramingRule recipe_framing(const Recipe *recipe) {
    return (FramingRule){
        recipe->resize, {recipe->height, recipe->width}, stretches(recipe), recipe->letterbox};
}

static bool add_layer(Graph *graph, const char *type, int input, int output,
                      const Attribute *attributes, size_t count, Error *error) {
    Node node = {"", type, CLEAVE_DOMAIN,
                 .attributes =
                     pool_copy(&graph->pool, attributes, count * sizeof *attributes, error),
                 .attribute_count = count};
    return node.attributes &&
           id_list_copy(&node.inputs, (IdList){&input, 1}, &graph->pool, error) &&
           id_list_copy(&node.outputs, (IdList){&output, 1}, &graph->pool, error) &&
           graph_add_node(graph, &node, error);
}

static bool add_value(int *id, Graph *graph, const char *name, Error *error) {
    *id = graph_new_value(graph, name, error);
    return *id != NONE;
}

typedef struct {
    int64_t channels, shorter_side, size[2], stretches, reverses, type, channels_last;
    float mean[3], std[3];
} Arguments;

bool recipe_add_layers(const Recipe *recipe, Graph *graph, int *file, Error *error) {
    Arguments *a = POOL_NEW(&graph->pool, Arguments, 1, error);
    int pixels, resized;
    if (!a || !add_value(file, graph, "image.file", error) ||
        !add_value(&pixels, graph, "image.pixels", error) ||
        !add_value(&resized, graph, "image.resized", error))
        return false;
    graph->values[*file].tensor = (Tensor){CLEAVE_UINT8, {1, {UNKNOWN}}};
    *a = (Arguments){recipe->channels,         recipe->resize, {recipe->height, recipe->width},
                     stretches(recipe),        recipe->is_bgr, recipe->type,
                     recipe->has_channels_last};
    double unit = counts_to_255(recipe) ? 255 : 1;
    for (int c = 0; c < 3; c++) {
        a->mean[c] = (float)(recipe->mean[c] / unit);
        a->std[c] = (float)((recipe->std_count ? recipe->std[c] : 1) / unit);
    }
    const Attribute decode[] = {{"channels", ATTRIBUTE_INT, 1, .ints = &a->channels}};
    const Attribute resize[] = {
        {"shorter_side", ATTRIBUTE_INT, 1, .ints = &a->shorter_side},
        {"size", ATTRIBUTE_INTS, 2, .ints = a->size},
        {"stretch", ATTRIBUTE_INT, 1, .ints = &a->stretches},
        {"filter", ATTRIBUTE_STRING, .string = filter_name(recipe->filter)},
        {"letterbox", ATTRIBUTE_STRING, .string = LETTERBOX_NAMES[recipe->letterbox]}};
    const Attribute normalize[] = {{"mean", ATTRIBUTE_FLOATS, 3, .floats = a->mean},
                                   {"std", ATTRIBUTE_FLOATS, 3, .floats = a->std},
                                   {"bgr", ATTRIBUTE_INT, 1, .ints = &a->reverses},
                                   {"to", ATTRIBUTE_INT, 1, .ints = &a->type},
                                   {"channels_last", ATTRIBUTE_INT, 1, .ints = &a->channels_last}};
    return add_layer(graph, "DecodeImage", *file, pixels, decode, COUNT_OF(decode), error) &&
           add_layer(graph, "ResizeImage", pixels, resized, resize, COUNT_OF(resize), error) &&
           add_layer(graph, "NormalizeImage", resized, graph->inputs.ids[0], normalize,
                     COUNT_OF(normalize), error) &&
           graph_sort(graph, error);
}

static void append_triple(ShortText *text, const char *name, const double *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        text_append(text->text, sizeof text->text, "%s%g", i ? "," : name, numbers[i]);
}

ShortText recipe_text(const Recipe *recipe) {
    ShortText result = {""};
    char *text = result.text;
    const char *filter = filter_name(recipe->filter);
    if (recipe->resize)
        text_append(text, sizeof result, "shorter side to %" PRId64 " (%s), ", recipe->resize,
                    filter);
    ShortText size = shape_text(&(Shape){
        2, {recipe->width ? recipe->width : UNKNOWN, recipe->height ? recipe->height : UNKNOWN}});
    if (recipe->letterbox)
        text_append(text, sizeof result, "letterbox to %s (%s, %s), ", size.text,
                    LETTERBOX_NAMES[recipe->letterbox], filter);
    else if ((recipe->height || recipe->width) && stretches(recipe))
        text_append(text, sizeof result, "stretch to %s (%s), ", size.text, filter);
    else if (recipe->height || recipe->width)
        text_append(text, sizeof result, "centre crop %s, ", size.text);
    bool keeps_bytes =
        recipe->type == CLEAVE_UINT8 || (recipe->mean_count == 0 && recipe->std_count == 1 &&
                                         fabs(255 * recipe->std[0] - 1) < 1e-6);
    text_append(text, sizeof result, "%s from 0 to %d", recipe->channels == 1 ? "gray" : "RGB",
                counts_to_255(recipe) || keeps_bytes ? 255 : 1);
    append_triple(&result, ", mean ", recipe->mean, recipe->mean_count);
    append_triple(&result, ", std ", recipe->std, keeps_bytes ? 0 : recipe->std_count);
    if (recipe->is_bgr)
        text_append(text, sizeof result, ", then BGR order");
    if (recipe->results)
        text_append(text, sizeof result, "; %s results above %g", RESULTS_NAMES[recipe->results],
                    recipe->threshold);
    return result;
}
