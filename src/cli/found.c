#include "cli/found.h"

#include <math.h>

#include "base/file.h"
#include "cli/results.h"

enum { DRAWING_QUALITY = 90 };

bool found_read(Findings *findings, const cleave_session *session, const Model *model,
                ImageFile file, Error *error) {
    Pool pool = {};
    size_t count = cleave_model_output_count(model);
    Output *outputs = POOL_NEW(&pool, Output, count, error);
    for (size_t i = 0; outputs && i < count; i++)
        outputs[i] = (Output){cleave_model_output(model, i).name, output_tensor(session, i)};
    Image image;
    bool ok = outputs && image_measure(&image, file, error) &&
              findings_read(findings, &model->recipe, &image, outputs, count, error);
    pool_free(&pool);
    return ok;
}

static void print_class(FILE *stream, const Model *model, size_t index) {
    if (cleave_model_label(model, index))
        fputs(cleave_model_label(model, index), stream);
    else
        fprintf(stream, "class %zu", index);
}

static void count_pixels(size_t counts[MOST_MASK_CLASSES], const Findings *findings) {
    memset(counts, 0, MOST_MASK_CLASSES * sizeof *counts);
    for (size_t i = 0; i < findings->mask.size; i++)
        counts[findings->mask.data[i]]++;
}

void found_print(FILE *stream, const Findings *findings, const Model *model) {
    size_t count, pixels[MOST_MASK_CLASSES];
    const Box *boxes = findings_boxes(findings, &count);
    for (size_t i = 0; i < count; i++) {
        fprintf(stream, "  %5.1f%%  ", 100 * boxes[i].score);
        print_class(stream, model, boxes[i].class_index);
        fprintf(stream, " from %.0f,%.0f to %.0f,%.0f\n", boxes[i].left, boxes[i].top,
                boxes[i].right, boxes[i].bottom);
    }
    count_pixels(pixels, findings);
    for (size_t c = 1; count == 0 && c < MOST_MASK_CLASSES; c++) {
        if (pixels[c] == 0)
            continue;
        fprintf(stream, "  %5.1f%% of the image is ",
                100 * (double)pixels[c] / (double)findings->mask.size);
        print_class(stream, model, c);
        fputc('\n', stream);
    }
    if (count == 0 && pixels[0] == findings->mask.size)
        fputs("  nothing found\n", stream);
}

static json_t *label_json(const Model *model, size_t index) {
    return cleave_model_label(model, index) ? json_text(cleave_model_label(model, index)) : nullptr;
}

/* Gives the object of each number in the mask its "pixels" and "runs". */
static void add_runs(json_t *const objects[MOST_MASK_CLASSES], const Findings *findings,
                     const size_t pixels[MOST_MASK_CLASSES]) {
    for (size_t i = 0; i < MOST_MASK_CLASSES; i++)
        if (objects[i])
            json_object_update_new(objects[i],
                                   json_pack("{sI, s[]}", "pixels", (json_int_t)pixels[i], "runs"));
    const uint8_t *mask = findings->mask.data;
    for (size_t begin = 0, end = 0; begin < findings->mask.size; begin = end) {
        while (end < findings->mask.size && mask[end] == mask[begin])
            end++;
        if (objects[mask[begin]])
            json_array_append_new(json_object_get(objects[mask[begin]], "runs"),
                                  json_pack("[II]", (json_int_t)begin, (json_int_t)(end - begin)));
    }
}

/* Returns the object, or null if it could not be added. */
static json_t *append(json_t *list, json_t *object) {
    return json_array_append_new(list, object) == 0 ? object : nullptr;
}

static json_t *findings_json(const Findings *findings, const Model *model) {
    size_t count, pixels[MOST_MASK_CLASSES];
    const Box *boxes = findings_boxes(findings, &count);
    json_t *list = json_array(), *masked[MOST_MASK_CLASSES] = {nullptr};
    count_pixels(pixels, findings);
    for (const Box *box = boxes; box && box < boxes + count; box++) {
        json_t *object =
            append(list, json_pack("{sI, so*, so, s[ffff]}", "class", (json_int_t)box->class_index,
                                   "label", label_json(model, box->class_index), "score",
                                   json_finite(box->score), "box", box->left, box->top, box->right,
                                   box->bottom));
        if (findings->mask.size)
            masked[box - boxes + 1] = object;
    }
    for (size_t c = 1; count == 0 && c < MOST_MASK_CLASSES; c++)
        if (pixels[c] > 0)
            masked[c] = append(list, json_pack("{sI, so*}", "class", (json_int_t)c, "label",
                                               label_json(model, c)));
    add_runs(masked, findings, pixels);
    return list;
}

bool found_add_json(json_t *result, const Findings *findings, const Model *model, Error *error) {
    bool is_mask = model->recipe.results == RESULTS_MASK;
    json_t *found = json_pack("{sI, sI, so}", "width", (json_int_t)findings->width, "height",
                              (json_int_t)findings->height, is_mask ? "masks" : "boxes",
                              findings_json(findings, model));
    return json_object_update_new(result, found) == 0 || OUT_OF_MEMORY(error);
}

static ShortText caption_of(const Model *model, const Box *box) {
    ShortText caption = {""};
    const char *label = cleave_model_label(model, box->class_index);
    if (label)
        text_append(caption.text, sizeof caption.text, "%.24s", label);
    else
        text_append(caption.text, sizeof caption.text, "class %zu", box->class_index);
    text_append(caption.text, sizeof caption.text, " %.0f%%", 100 * box->score);
    return caption;
}

bool found_draw(const char *path, const Findings *findings, const Model *model, ImageFile file,
                Error *error) {
    Image image = {findings->height, findings->width, 3,
                   memory_aligned(findings->height * findings->width * 3, error)};
    Buffer jpeg = {};
    bool ok = image.pixels && image_decode(&image, file, error);
    if (ok)
        findings_draw(findings, &image);
    size_t count;
    const Box *boxes = findings_boxes(findings, &count);
    while (ok && count-- > 0)
        findings_caption(&boxes[count], caption_of(model, &boxes[count]).text, &image);
    ok = ok && image_encode_jpeg(&jpeg, &image, DRAWING_QUALITY, error) &&
         file_write(path, jpeg.data, jpeg.size, error);
    free(image.pixels);
    buffer_free(&jpeg);
    return ok;
}
