#include "ops/padding.h"

#include "ops/running.h"

static void pad_lines(const Run *run, Range lines, float *scratch) {
    (void)scratch;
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
        memcpy(to + before, (const char *)padding->image + y * inside, inside);
        memset(to + before + inside, padding->fill, width - before - inside);
    }
}

void pad_image(const Run *run, const Padding *padding) {
    Run padded = *run;
    padded.job = padding;
    run_in_parallel(&padded, pad_lines, padded_length(&padding->window->y),
                    padded_length(&padding->window->x) * padding->pixel_bytes / 8);
}
