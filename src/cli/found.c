#include "cli/found.h"

#include <math.h>

#include "base/file.h"
#include "cli/results.h"

enum { DRAWING_QUALITY = 90 };

bool found_read(Findings *findings, const cleave_session *session, const Model *model,
                ImageFile file, Error *error) {
    Pool pool = {0};
    size_t count = cleave_model_output_count(model);
    Tensor *outputs = POOL_NEW(&pool, Tensor, count, error);
    for (size_t i = 0; outputs && i < count; i++)
        outputs[i] = output_tensor(session, i);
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
    for (size_t c = 1; c < MOST_MASK_CLASSES; c++) {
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
    return cleave_model_label(model, index) ? json_text(cleave_model_label(model, index)) : NULL;
}

static json_t *boxes_json(const Findings *findings, const Model *model) {
    size_t count;
    const Box *boxes = findings_boxes(findings, &count);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_pack("{sI, so*, so, s[ffff]}", "class",
                                              (json_int_t)boxes[i].class_index, "label",
                                              label_json(model, boxes[i].class_index), "score",
                                              json_finite(boxes[i].score), "box", boxes[i].left,
                                              boxes[i].top, boxes[i].right, boxes[i].bottom));
    return list;
}

static json_t *masks_json(const Findings *findings, const Model *model) {
    size_t pixels[MOST_MASK_CLASSES];
    json_t *list = json_array(), *runs[MOST_MASK_CLASSES] = {NULL};
    count_pixels(pixels, findings);
    for (size_t c = 1; c < MOST_MASK_CLASSES; c++)
        if (pixels[c] > 0)
            json_array_append_new(list,
                                  json_pack("{sI, so*, sI, sO}", "class", (json_int_t)c, "label",
                                            label_json(model, c), "pixels", (json_int_t)pixels[c],
                                            "runs", runs[c] = json_array()));
    const uint8_t *mask = findings->mask.data;
    for (size_t begin = 0, end = 0; begin < findings->mask.size; begin = end) {
        while (end < findings->mask.size && mask[end] == mask[begin])
            end++;
        if (runs[mask[begin]])
            json_array_append_new(runs[mask[begin]],
                                  json_pack("[II]", (json_int_t)begin, (json_int_t)(end - begin)));
    }
    for (size_t c = 0; c < MOST_MASK_CLASSES; c++)
        json_decref(runs[c]);
    return list;
}

bool found_add_json(json_t *result, const Findings *findings, const Model *model, Error *error) {
    bool is_mask = model->recipe.results == RESULTS_MASK;
    json_t *found = json_pack("{sI, sI, so}", "width", (json_int_t)findings->width, "height",
                              (json_int_t)findings->height, is_mask ? "masks" : "boxes",
                              (is_mask ? masks_json : boxes_json)(findings, model));
    return json_object_update_new(result, found) == 0 || OUT_OF_MEMORY(error);
}

bool found_draw(const char *path, const Findings *findings, ImageFile file, Error *error) {
    Image image = {findings->height, findings->width, 3,
                   memory_aligned(findings->height * findings->width * 3, error)};
    Buffer jpeg = {0};
    bool ok = image.pixels && image_decode(&image, file, error);
    if (ok)
        findings_draw(findings, &image);
    ok = ok && image_encode_jpeg(&jpeg, &image, DRAWING_QUALITY, error) &&
         file_write(path, jpeg.data, jpeg.size, error);
    free(image.pixels);
    buffer_free(&jpeg);
    return ok;
}
