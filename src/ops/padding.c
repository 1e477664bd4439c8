#include "ops/padding.h"

#include "ops/running.h"

static void pad_lines(const Run *run, Range lines, float *) {
    const Padding *padding = run->job;
    const Window *w = padding->window;
    size_t width = padded_length(&w->x) * padding->pixel_bytes;
    size_t before = w->x.pad * padding->pixel_bytes, inside = w->x.input * padding->pixel_bytes;
    for (size_t line = lines.begin; line < lines.end; line++) {
        char *to = (char *)run->shared_scratch + line * width;
        size_t y = line - (size_t)w->y.pad; /* wraps around above the image */
        if (y >= (size_t)w->y.input) {
            memset(to, padding->fill, width);
            continue;
        }
        memset(to, padding->fill, before);
        if (padding->narrows)
            run->layer->machine->kernels->bfloat->round((const float *)padding->image +
                                                            y * inside / 2,
                                                        (uint16_t *)(to + before), inside / 2);
        else
            memcpy(to + before, (const char *)padding->image + y * inside, inside);
        memset(to + before + inside, padding->fill, width - before - inside);
    }
}

static void round_lines(const Run *run, Range lines, float *) {
    const Span *floats = run->job;
    size_t begin = lines.begin * CACHE_LINE,
           end = MIN(lines.end * CACHE_LINE, floats->size / sizeof(float));
    run->layer->machine->kernels->bfloat->round(
        (const float *)floats->data + begin, (uint16_t *)run->shared_scratch + begin, end - begin);
}

void round_to_scratch(const Run *run, const float *floats, size_t count) {
    Run rounding = *run;
    rounding.job = &(Span){floats, count * sizeof *floats};
    run_in_parallel(&rounding, round_lines, divide_up(count, CACHE_LINE), CACHE_LINE / 8);
}

void pad_image(const Run *run, const Padding *padding) {
    Run padded = *run;
    padded.job = padding;
    run_in_parallel(&padded, pad_lines, padded_length(&padding->window->y),
                    padded_length(&padding->window->x) * padding->pixel_bytes / 8);
}
