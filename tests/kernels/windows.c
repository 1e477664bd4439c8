/* The kernels that slide a window. */
#include "check.h"

static int input_pixels(const Window *w) { return w->y.input * w->x.input; }
static int output_pixels(const Window *w) { return w->y.output * w->x.output; }
static int positions(const Window *w) { return w->y.size * w->x.size; }

void check_gather_patches(const Kernels *kernels) {
    Window w = random_window();
    int vectors = (int)divide_up((size_t)output_pixels(&w), kernels->lanes);
    int first = random_int(0, vectors - 1);
    PatchJob job = {&w, .plane_stride = round_up((size_t)input_pixels(&w), 16),
                    .first_pixel = first * kernels->lanes};
    job.channels = (size_t)random_int(1, 3);
    job.vectors = (size_t)random_int(1, MIN(vectors - first, 13));
    job.input = random_planes(job.channels, (size_t)input_pixels(&w), job.plane_stride);
    size_t width = job.vectors * kernels->lanes, count = job.channels * positions(&w) * width;
    job.rows = nan_floats(count);
    job.row_stride = width;
    kernels->gather_patches(&job);
    for (size_t i = 0; i < count; i++) {
        int pixel = (int)(job.first_pixel + i % width), row = (int)(i / width);
        int source = window_source(&w, pixel, row % positions(&w));
        if (pixel < output_pixels(&w))
            expect(job.rows[i],
                   source < 0 ? 0 : job.input[row / positions(&w) * job.plane_stride + source]);
    }
}

static WindowJob random_job(const Window *w, int most_channels) {
    WindowJob job = {w, .channels = (size_t)random_int(1, most_channels)};
    job.clamp = random_clamp();
    if (random_int(0, 2)) {
        job.weights = random_floats(job.channels * positions(w));
        job.bias = random_floats(job.channels);
    }
    return job;
}

static double window_result(const WindowJob *job, int pixel, size_t c, bool is_planes) {
    size_t count = (size_t)positions(job->window);
    double result = job->weights ? job->bias[c] : -INFINITY;
    for (size_t p = 0; p < count; p++) {
        int source = window_source(job->window, pixel, (int)p);
        if (source < 0)
            continue;
        double x =
            job->input[is_planes ? c * job->input_stride + source : source * job->channels + c];
        result = job->weights
                     ? result + x * job->weights[is_planes ? c * count + p : p * job->channels + c]
                     : fmax(result, x);
    }
    return clamped(result, job->clamp);
}

void check_window_pixels(const Kernels *kernels) {
    Window w = random_window();
    WindowJob job = random_job(&w, 3 * (int)kernels->lanes);
    job.rows.begin = (size_t)(random_int(0, 1) ? 0 : MAX(w.y.output - 3, 0));
    job.rows.end = MIN(job.rows.begin + 3, (size_t)w.y.output);
    job.input = random_floats(input_pixels(&w) * job.channels);
    job.output = nan_floats(output_pixels(&w) * job.channels);
    kernels->window_pixels(&job);
    for (size_t i = 0; i < output_pixels(&w) * job.channels; i++) {
        size_t pixel = i / job.channels, row = pixel / w.x.output;
        bool is_asked = row >= job.rows.begin && row < job.rows.end;
        expect(job.output[i],
               is_asked ? window_result(&job, (int)pixel, i % job.channels, false) : NAN);
    }
}

void check_window_planes(const Kernels *kernels) {
    Window w = random_window();
    WindowJob job = random_job(&w, 3);
    job.input_stride = round_up((size_t)input_pixels(&w), 16);
    job.output_stride = round_up((size_t)output_pixels(&w), 16);
    job.input = random_planes(job.channels, (size_t)input_pixels(&w), job.input_stride);
    job.output = nan_floats(job.channels * job.output_stride);
    kernels->window_planes(&job);
    for (size_t c = 0; c < job.channels; c++)
        for (int pixel = 0; pixel < output_pixels(&w); pixel++)
            expect(job.output[c * job.output_stride + pixel], window_result(&job, pixel, c, true));
}
