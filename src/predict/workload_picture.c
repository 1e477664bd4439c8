#include <stdlib.h>

#include "predict/workload.h"

/* Smooth shading with grain, whose strength decides the size of the file. */
static void paint(const Image *image, unsigned short random[3]) {
    uint32_t grain = 2 + (uint32_t)nrand48(random) % 40, noise = 1;
    uint8_t *pixel = image->pixels;
    for (size_t y = 0; y < image->height; y++)
        for (size_t x = 0; x < image->width; x++) {
            noise = noise * 1664525 + 1013904223;
            for (size_t c = 0; c < 3; c++)
                *pixel++ = (uint8_t)((x * (c + 1) + y * (3 - c)) / 8 % 200 + (noise >> 16) % grain);
        }
}

Model *workload_picture(Buffer *jpeg, uint64_t seed, Error *error) {
    unsigned short random[3] = {1, (unsigned short)(seed * 40503), (unsigned short)seed};
    size_t width = (size_t)(200 * pow(10, erand48(random)));
    Image image = {width * 3 / 4, width, 3, memory_aligned(width * width * 3, error)};
    if (image.pixels)
        paint(&image, random);
    bool ok =
        image.pixels && image_encode_jpeg(jpeg, &image, 75 + (int)(nrand48(random) % 21), error);
    free(image.pixels);

    int64_t side = 96 + nrand48(random) % 256;
    Recipe recipe = {side * 8 / 7,  side,           (Filter)(nrand48(random) % 2),
                     .channels = 3, .height = side, .width = side};
    Graph graph = {};
    int input = ok ? graph_value(&graph, "input", error) : NONE, file;
    if (input == NONE || !id_list_copy(&graph.inputs, (IdList){&input, 1}, &graph.pool, error) ||
        !recipe_add_layers(&recipe, &graph, &file, error)) {
        graph_free(&graph);
        return nullptr;
    }
    Model *model = model_adopt(&graph, error);
    if (model)
        model->image_file = file;
    return model;
}
