#include "data/findings.h"

#include <math.h>

#include "graph/number.h"

typedef struct {
    Findings *findings;
    const Recipe *recipe;
    Framing y, x;
    const Tensor *outputs;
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
                    shape_text(&r->outputs[i].shape).text);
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
    box.index = r->findings->boxes.size / sizeof box;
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

static bool read_yolo(const Reading *r) {
    Results kind = r->recipe->results;
    Table t = table_of(r->outputs, kind == RESULTS_YOLOV8);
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
        if (!add_box(r, box))
            return false;
    }
    return true;
}

static bool read_final_boxes(const Reading *r) {
    Table t = table_of(r->outputs, false);
    bool ok = t.columns == 6 || refuse(r, "1 x boxes x 6");
    for (size_t row = 0; ok && row < t.rows; row++)
        ok =
            add_box(r, (Box){cell(&t, row, 0), cell(&t, row, 1), cell(&t, row, 2), cell(&t, row, 3),
                             cell(&t, row, 4), (size_t)fminf(fmaxf(cell(&t, row, 5), 0), 0x1p24F)});
    return ok;
}

/* With four classes the shapes are the same, and the scores are taken to come first. */
static bool read_ssd(const Reading *r) {
    size_t boxes_at = r->output_count == 2 && table_of(&r->outputs[1], false).columns == 4;
    Table boxes = table_of(&r->outputs[boxes_at], false),
          scores = table_of(&r->outputs[r->output_count == 2 && !boxes_at], false);
    bool ok = (r->output_count == 2 && boxes.columns == 4 && scores.columns >= 2 &&
               scores.rows == boxes.rows) ||
              refuse(r, "1 x boxes x classes and 1 x boxes x 4");
    float width = (float)r->x.size, height = (float)r->y.size;
    for (size_t row = 0; ok && row < boxes.rows; row++)
        for (size_t c = 1; ok && c < scores.columns; c++)
            ok = add_box(r, (Box){cell(&boxes, row, 0) * width, cell(&boxes, row, 1) * height,
                                  cell(&boxes, row, 2) * width, cell(&boxes, row, 3) * height,
                                  cell(&scores, row, c), c});
    return ok;
}

static float into_image(const Framing *axis, size_t length, float position) {
    return (float)fmin(fmax(framing_to_image(axis, (double)length, position), 0), (double)length);
}

static void finish_boxes(const Reading *r) {
    Findings *f = r->findings;
    Box *boxes = (Box *)f->boxes.data;
    float overlap = r->recipe->results == RESULTS_YOLOV10 ? INFINITY : (float)r->recipe->overlap;
    size_t count = f->boxes.size
                       ? boxes_suppress(boxes, f->boxes.size / sizeof *boxes, overlap, MOST_BOXES)
                       : 0;
    f->boxes.size = count * sizeof *boxes;
    for (size_t i = 0; i < count; i++) {
        Box *box = &boxes[i];
        box->left = into_image(&r->x, f->width, box->left),
        box->right = into_image(&r->x, f->width, box->right);
        box->top = into_image(&r->y, f->height, box->top),
        box->bottom = into_image(&r->y, f->height, box->bottom);
    }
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
    const Shape *shape = &r->outputs->shape;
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
    Table table = {r->outputs, cells, classes, classes_last ? classes : 1,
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
                   const Tensor *outputs, size_t count, Error *error) {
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
    bool ok = recipe->results == RESULTS_SSD       ? read_ssd(&reading)
              : recipe->results == RESULTS_YOLOV10 ? read_final_boxes(&reading)
                                                   : read_yolo(&reading);
    if (ok)
        finish_boxes(&reading);
    return ok;
}

void findings_free(Findings *findings) {
    buffer_free(&findings->boxes);
    buffer_free(&findings->mask);
}
