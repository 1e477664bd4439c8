#include "data/findings.h"

#include <math.h>
#include <string.h>

#include "graph/number.h"

typedef struct {
    Findings *findings;
    const Recipe *recipe;
    Framing y, x;
    const Output *outputs;
    size_t output_count;
    Error *error;
} Reading;

/* A table with a row for each candidate, whichever way it is stored. */
typedef struct {
    const Tensor *tensor;
    size_t rows, columns, row_stride, column_stride;
} Table;

static bool refuse(const Reading *r, const char *expected) {
    ShortText shapes = {""};
    for (size_t i = 0; i < r->output_count; i++)
        text_append(shapes.text, sizeof shapes.text, "%s%s", i ? ", " : "",
                    shape_text(&r->outputs[i].tensor.shape).text);
    return FAIL(r->error, CLEAVE_ERROR_USAGE, "%s results are %s, but the model gives %s",
                RESULTS_NAMES[r->recipe->results], expected, shapes.text);
}

/* It has no columns unless the tensor is 1 x A x B. */
static Table table_of(const Tensor *tensor, bool is_turned) {
    size_t a = (size_t)tensor->shape.dims[1], b = (size_t)tensor->shape.dims[2];
    if (tensor->shape.rank != 3 || tensor->shape.dims[0] != 1)
        return (Table){tensor};
    return is_turned ? (Table){tensor, b, a, 1, b} : (Table){tensor, a, b, b, 1};
}

static float cell(const Table *table, size_t row, size_t column) {
    size_t at = row * table->row_stride + column * table->column_stride;
    return table->tensor->type == CLEAVE_FLOAT32 ? ((const float *)table->tensor->data)[at]
                                                 : (float)tensor_real(table->tensor, at);
}

/* The row's best column from `first` on, counted from there. */
static size_t best_column(const Table *table, size_t row, size_t first, float *score) {
    size_t best = first;
    *score = cell(table, row, first);
    for (size_t column = first + 1; column < table->columns; column++)
        if (cell(table, row, column) > *score)
            *score = cell(table, row, best = column);
    return best - first;
}

static bool add_box(const Reading *r, Box box) {
    if (box.score > 1.001F) /* as logits and a pose model's points are */
        return FAIL(r->error, CLEAVE_ERROR_USAGE,
                    "%s results have scores up to 1, but the model gives %g",
                    RESULTS_NAMES[r->recipe->results], box.score);
    return !(box.score > r->recipe->threshold) ||
           !isfinite(box.left + box.top + box.right + box.bottom) ||
           buffer_append(&r->findings->boxes, &box, sizeof box, r->error);
}

static Box centred_box(float x, float y, float width, float height) {
    return (Box){x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

/* YOLOX leaves its boxes relative to the cells of grids with strides of 8, 16, 32 and perhaps 64.
 */
static bool find_cell(const Reading *r, size_t row, size_t *stride, size_t *x, size_t *y) {
    for (*stride = 8; *stride <= 64; *stride *= 2) {
        size_t across = r->x.size / *stride, cells = across * (r->y.size / *stride);
        if (row < cells)
            return *x = row % across, *y = row / across, true;
        row -= cells;
    }
    return false;
}

/* A segmenting YOLO also gives maps, and ends each box's row with a weight for each of them. */
static size_t map_count(const Reading *r) {
    const Shape *maps = &r->outputs[r->output_count - 1].tensor.shape;
    bool has_maps = r->recipe->results != RESULTS_SSD && r->output_count == 2 && maps->rank == 4 &&
                    maps->dims[0] == 1 && shape_count(maps) > 0;
    return has_maps ? (size_t)maps->dims[1] : 0;
}

/* Without the maps' weights, which come after its columns. */
static Table yolo_table(const Reading *r) {
    Table table = table_of(&r->outputs->tensor, r->recipe->results == RESULTS_YOLOV8);
    table.columns -= MIN(map_count(r), table.columns);
    return table;
}

static Box corners_box(const Table *t, size_t row) {
    return (Box){cell(t, row, 0), cell(t, row, 1), cell(t, row, 2), cell(t, row, 3), .index = row};
}

static size_t class_number(double given) { return (size_t)fmin(fmax(given, 0), 0x1p24); }

static bool read_yolo(const Reading *r) {
    Results kind = r->recipe->results;
    Table t = yolo_table(r);
    size_t first_class = kind == RESULTS_YOLOV8 ? 4 : 5, stride, x, y;
    if (t.columns <= first_class ||
        (kind == RESULTS_YOLOX && t.rows > 0 && !find_cell(r, t.rows - 1, &stride, &x, &y)))
        return refuse(r, kind == RESULTS_YOLOV8 ? "1 x (4 + classes) x boxes"
                                                : "1 x boxes x (5 + classes)");
    for (size_t row = 0; row < t.rows; row++) {
        float n[] = {cell(&t, row, 0), cell(&t, row, 1), cell(&t, row, 2), cell(&t, row, 3)};
        float presence = kind == RESULTS_YOLOV8 ? 1 : cell(&t, row, 4), score;
        if (!(presence > r->recipe->threshold))
            continue;
        Box box = centred_box(n[0], n[1], n[2], n[3]);
        if (kind == RESULTS_YOLOX && find_cell(r, row, &stride, &x, &y))
            box = centred_box((n[0] + (float)x) * (float)stride, (n[1] + (float)y) * (float)stride,
                              expf(n[2]) * (float)stride, expf(n[3]) * (float)stride);
        box.class_index = best_column(&t, row, first_class, &score);
        box.score = presence * score;
        box.index = row;
        if (!add_box(r, box))
            return false;
    }
    return true;
}

static bool read_final_boxes(const Reading *r) {
    Table t = yolo_table(r);
    bool ok = t.columns == 6 || refuse(r, "1 x boxes x 6");
    for (size_t row = 0; ok && row < t.rows; row++) {
        Box box = corners_box(&t, row);
        box.score = cell(&t, row, 4);
        box.class_index = class_number(cell(&t, row, 5));
        ok = add_box(r, box);
    }
    return ok;
}

static Box in_pixels(const Reading *r, Box box) {
    box.left *= (float)r->x.size, box.right *= (float)r->x.size;
    box.top *= (float)r->y.size, box.bottom *= (float)r->y.size;
    return box;
}

static bool has_whole_numbers(const Tensor *tensor) {
    for (size_t i = 0; i < shape_count(&tensor->shape); i++)
        if (tensor_real(tensor, i) != floor(tensor_real(tensor, i)))
            return false;
    return true;
}

/* The best output with a number for each box: by its name, and then by what it holds. */
static const Tensor *find_list(const Reading *r, const Tensor *boxes, const Tensor *classes) {
    const Tensor *best = nullptr;
    int most_signs = -1;
    for (const Output *o = r->outputs; o < r->outputs + r->output_count; o++) {
        if (&o->tensor == classes || o->tensor.shape.rank != boxes->shape.rank - 1 ||
            4 * shape_count(&o->tensor.shape) != shape_count(&boxes->shape))
            continue;
        bool is_named = classes ? strcasestr(o->name, "score") != nullptr
                                : strcasestr(o->name, "class") || strcasestr(o->name, "label");
        int signs = 4 * is_named + 2 * (!classes && !type_is_real(o->tensor.type)) +
                    (!classes && has_whole_numbers(&o->tensor));
        if (signs > most_signs)
            most_signs = signs, best = &o->tensor;
    }
    return best;
}

/* Only TensorFlow gives its classes as floats, and only it puts y before x. */
static bool read_list(const Reading *r, const Tensor *boxes, const Tensor *classes,
                      const Tensor *scores) {
    Table t = {boxes, shape_count(&scores->shape), 4, 4, 1};
    bool are_fractions = true, ok = true;
    for (size_t i = 0; i < 4 * t.rows; i++)
        are_fractions &= tensor_real(boxes, i) <= 2;
    for (size_t row = 0; ok && row < t.rows; row++) {
        Box box = corners_box(&t, row);
        if (type_is_real(classes->type))
            box = (Box){box.top, box.left, box.bottom, box.right, .index = row};
        box.score = (float)tensor_real(scores, row);
        box.class_index = class_number(tensor_real(classes, row));
        ok = add_box(r, are_fractions ? in_pixels(r, box) : box);
    }
    return ok;
}

/* An SSD that suppresses boxes itself gives lists of boxes, classes and scores, in any order. */
static bool read_lists(const Reading *r) {
    for (const Output *o = r->outputs; o < r->outputs + r->output_count; o++) {
        const Shape *shape = &o->tensor.shape;
        bool is_boxes = shape->rank >= 2 && shape->dims[shape->rank - 1] == 4;
        const Tensor *classes = is_boxes ? find_list(r, &o->tensor, nullptr) : nullptr;
        const Tensor *scores = classes ? find_list(r, &o->tensor, classes) : nullptr;
        if (scores)
            return read_list(r, &o->tensor, classes, scores);
    }
    return refuse(r, "lists of boxes, classes and scores");
}

/* With four classes the shapes are the same, and the scores are taken to come first. */
static bool read_ssd(const Reading *r) {
    size_t boxes_at = r->output_count == 2 && table_of(&r->outputs[1].tensor, false).columns == 4;
    Table boxes = table_of(&r->outputs[boxes_at].tensor, false),
          scores = table_of(&r->outputs[r->output_count == 2 && !boxes_at].tensor, false);
    bool ok = (r->output_count == 2 && boxes.columns == 4 && scores.columns >= 2 &&
               scores.rows == boxes.rows) ||
              refuse(r, "1 x boxes x classes and 1 x boxes x 4");
    for (size_t row = 0; ok && row < boxes.rows; row++) {
        Box box = in_pixels(r, corners_box(&boxes, row));
        for (size_t c = 1; ok && c < scores.columns; c++) {
            box.score = cell(&scores, row, c), box.class_index = c;
            box.index = row * scores.columns + c;
            ok = add_box(r, box);
        }
    }
    return ok;
}

static float into_image(const Framing *axis, size_t length, float position) {
    return (float)fmin(fmax(framing_to_image(axis, (double)length, position), 0), (double)length);
}

static void finish_boxes(const Reading *r, bool are_final) {
    Findings *f = r->findings;
    Box *boxes = (Box *)f->boxes.data;
    float overlap = are_final ? INFINITY : (float)r->recipe->overlap;
    size_t most = map_count(r) ? MOST_MASK_CLASSES - 1 : MOST_BOXES;
    size_t count =
        f->boxes.size ? boxes_suppress(boxes, f->boxes.size / sizeof *boxes, overlap, most) : 0;
    f->boxes.size = count * sizeof *boxes;
    for (size_t i = 0; i < count; i++) {
        Box *box = &boxes[i];
        box->left = into_image(&r->x, f->width, box->left),
        box->right = into_image(&r->x, f->width, box->right);
        box->top = into_image(&r->y, f->height, box->top),
        box->bottom = into_image(&r->y, f->height, box->bottom);
    }
}

/* Where a pixel's centre lies among the centres of a map's cells. */
static double among_cells(const Framing *axis, size_t length, size_t pixel, size_t cells) {
    double share = framing_to_input(axis, (double)length, (double)pixel + 0.5) / (double)axis->size;
    return CLAMP(share * (double)cells - 0.5, 0, (double)cells - 1);
}

static float between(const float *cells, double place) {
    size_t low = (size_t)place;
    return (float)(cells[low] + (place - (double)low) * (cells[(size_t)ceil(place)] - cells[low]));
}

/* The box has the pixels where its sum of the maps is positive, unless a better box has them.
 * `sums` has room for one map. */
static void mark_instance(const Reading *r, const Box *box, uint8_t number, float *sums) {
    Findings *f = r->findings;
    const Tensor *given = &r->outputs[1].tensor;
    size_t height = (size_t)given->shape.dims[2], width = (size_t)given->shape.dims[3];
    Table t = yolo_table(r), maps = {given, map_count(r), height * width, height * width, 1};
    for (size_t y = (size_t)rintf(box->top), summed = 0; (float)y < rintf(box->bottom); y++) {
        double down = among_cells(&r->y, f->height, y, height);
        size_t above = (size_t)down * width, below = (size_t)ceil(down) * width;
        for (summed = MAX(summed, above); summed < below + width; summed++) {
            sums[summed] = 0;
            for (size_t k = 0; k < maps.rows; k++)
                sums[summed] += cell(&t, box->index, t.columns + k) * cell(&maps, k, summed);
        }
        for (size_t x = (size_t)rintf(box->left); (float)x < rintf(box->right); x++) {
            double across = among_cells(&r->x, f->width, x, width);
            float ends[] = {between(sums + above, across), between(sums + below, across)};
            uint8_t *pixel = &f->mask.data[y * f->width + x];
            *pixel = *pixel == 0 && between(ends, down - floor(down)) > 0 ? number : *pixel;
        }
    }
}

static bool read_instances(const Reading *r) {
    Findings *f = r->findings;
    size_t count;
    const Box *boxes = findings_boxes(f, &count);
    if (count == 0)
        return true;
    Pool pool = {};
    float *sums = POOL_NEW(&pool, float, shape_span(&r->outputs[1].tensor.shape, 2, 4), r->error);
    bool ok = sums && buffer_resize(&f->mask, f->height * f->width, r->error);
    if (ok)
        memset(f->mask.data, 0, f->mask.size);
    for (size_t i = 0; ok && i < count; i++)
        mark_instance(r, &boxes[i], (uint8_t)(i + 1), sums);
    pool_free(&pool);
    return ok;
}

/* The cell of a map that holds a pixel's centre, or SIZE_MAX where the model did not see it. */
static size_t cell_of(const Framing *axis, size_t length, size_t pixel, size_t cells) {
    double share = framing_to_input(axis, (double)length, (double)pixel + 0.5) / (double)axis->size;
    return share >= 0 && share < 1 ? (size_t)(share * (double)cells) : SIZE_MAX;
}

static uint8_t class_of_cell(const Reading *r, const Table *table, size_t row) {
    float score;
    size_t best = best_column(table, row, 0, &score);
    if (table->columns > 1)
        return (uint8_t)best;
    return type_is_real(table->tensor->type) ? score > r->recipe->threshold
                                             : (uint8_t)CLAMP(score, 0, UINT8_MAX);
}

static bool read_mask(const Reading *r) {
    Findings *f = r->findings;
    const Shape *shape = &r->outputs->tensor.shape;
    const int64_t *dims = shape->dims;
    /* The output has its channels where the input has. */
    bool has_classes = shape->rank == 4, classes_last = has_classes && r->recipe->has_channels_last;
    int first_side = shape->rank - 2 - classes_last;
    size_t classes = !has_classes ? 1 : (size_t)dims[classes_last ? 3 : 1];
    if (shape->rank < 2 || shape->rank > 4 || (shape->rank > 2 && dims[0] != 1) ||
        shape_count(shape) == 0 || classes > MOST_MASK_CLASSES)
        return refuse(r, "a map with at most 256 classes");
    size_t height = (size_t)dims[first_side], width = (size_t)dims[first_side + 1],
           cells = height * width;
    Table table = {&r->outputs->tensor, cells, classes, classes_last ? classes : 1,
                   classes_last ? 1 : cells};
    if (!buffer_resize(&f->mask, f->height * f->width + cells, r->error))
        return false;
    f->mask.size -= cells;
    uint8_t *map = f->mask.data + f->mask.size;
    for (size_t i = 0; i < cells; i++)
        map[i] = class_of_cell(r, &table, i);
    for (size_t y = 0; y < f->height; y++)
        for (size_t x = 0, row = cell_of(&r->y, f->height, y, height); x < f->width; x++) {
            size_t column = cell_of(&r->x, f->width, x, width);
            f->mask.data[y * f->width + x] =
                row < height && column < width ? map[row * width + column] : 0;
        }
    return true;
}

bool findings_read(Findings *findings, const Recipe *recipe, const Image *image,
                   const Output *outputs, size_t count, Error *error) {
    Framing axes[2];
    FramingRule rule = recipe_framing(recipe);
    findings->height = image->height, findings->width = image->width;
    findings->boxes.size = findings->mask.size = 0;
    if (!framing_plan(axes, &rule, (int64_t[]){(int64_t)image->height, (int64_t)image->width},
                      error))
        return false;
    Reading reading = {findings, recipe, axes[0], axes[1], outputs, count, error};
    if (recipe->results == RESULTS_MASK)
        return read_mask(&reading);
    bool has_lists = recipe->results == RESULTS_SSD && count > 2;
    bool ok = has_lists                            ? read_lists(&reading)
              : recipe->results == RESULTS_SSD     ? read_ssd(&reading)
              : recipe->results == RESULTS_YOLOV10 ? read_final_boxes(&reading)
                                                   : read_yolo(&reading);
    if (ok)
        finish_boxes(&reading, has_lists || recipe->results == RESULTS_YOLOV10);
    return ok && (!map_count(&reading) || read_instances(&reading));
}

void findings_free(Findings *findings) {
    buffer_free(&findings->boxes);
    buffer_free(&findings->mask);
}
