/* The dense, sparse and Winograd products. */
#include "check.h"

static size_t random_size(int low, size_t high) { return (size_t)random_int(low, (int)high); }

static double row_product(const GemmJob *job, size_t row, size_t column, size_t width) {
    const float *start = job->input + row / job->line_rows * job->line_stride +
                         row % job->line_rows * job->row_stride;
    const float *weight = job->panel + column;
    double sum = 0;
    for (size_t down = 0; down < job->runs_down.count; down++)
        for (size_t across = 0; across < job->runs_across.count; across++)
            for (size_t k = 0; k < job->run_length; k++, weight += width)
                sum += (double)*weight *
                       start[down * job->runs_down.stride + across * job->runs_across.stride + k];
    return sum;
}

void check_gemm(const Kernels *kernels) {
    GemmJob job = {.rows.begin = random_size(0, 9), .clamp = random_clamp()};
    size_t rows = random_size(1, 20);
    job.rows.end = job.rows.begin + rows;
    job.line_rows = random_size(1, 9);
    job.line_stride = random_size(1, 50);
    job.row_stride = random_size(1, 20);
    job.runs_down.count = random_size(1, 3);
    job.runs_down.stride = random_size(1, 50);
    job.runs_across.count = random_size(1, 3);
    job.runs_across.stride = random_size(1, 20);
    job.run_length = random_size(1, 20);
    job.columns = random_int(0, 1)
                      ? kernels->lanes * random_size(1, kernels->gemm_columns / kernels->lanes)
                      : random_size(1, kernels->gemm_columns);
    job.output_stride = job.columns + random_size(0, 3);
    job.prefetches = random_int(0, 1);
    size_t width = round_up(job.columns, kernels->lanes), outputs = rows * job.output_stride;
    job.input = random_floats(2000);
    job.panel = random_floats(job.runs_down.count * job.runs_across.count * job.run_length * width);
    job.bias = random_int(0, 1) ? random_floats(width) : nullptr;
    job.residual = random_int(0, 1) ? random_floats(outputs) : nullptr;
    job.output = nan_floats(outputs);
    kernels->gemm(&job);
    for (size_t i = 0; i < outputs; i++) {
        size_t row = job.rows.begin + i / job.output_stride, column = i % job.output_stride;
        expect(job.output[i], column >= job.columns
                                  ? NAN
                                  : clamped(row_product(&job, row, column, width) +
                                                (job.bias ? job.bias[column] : 0) +
                                                (job.residual ? job.residual[i] : 0),
                                            job.clamp));
    }
}

/* Rows in reverse order, of any density from none to all. */
static void make_matrix(SparseJob *job, size_t depth) {
    SparseRow *rows = zeroed(job->row_count, sizeof *rows);
    uint16_t *columns = zeroed(job->row_count * depth, sizeof *columns);
    size_t entries = 0;
    int percent = random_int(0, 4) * 25;
    for (size_t r = 0; r < job->row_count; r++) {
        rows[r].index = (uint16_t)((job->row_count - 1 - r) * job->block_rows);
        for (size_t k = 0; k < depth; k++)
            if (random_int(0, 99) < percent)
                columns[entries++] = (uint16_t)k, rows[r].count++;
    }
    job->rows = rows;
    job->columns = columns;
    job->values = random_floats(entries * job->block_rows);
}

static void check_sparse_kernel(void (*kernel)(const SparseJob *), SparseJob job, size_t width) {
    size_t depth = random_size(1, 40);
    job.row_count = random_size(1, 6);
    job.output_stride = width + random_size(0, 3);
    job.clamp = random_clamp();
    make_matrix(&job, depth);
    size_t outputs = job.row_count * job.block_rows * job.output_stride;
    job.input = random_floats(depth * job.input_stride);
    job.bias = random_int(0, 2) ? random_floats(job.row_count * job.block_rows) : nullptr;
    job.residual = random_int(0, 1) ? random_floats(outputs) : nullptr;
    const float *before = job.bias ? nan_floats(outputs) : random_floats(outputs);
    job.output = memcpy(nan_floats(outputs), before, outputs * sizeof(float));
    kernel(&job);
    size_t first = 0;
    for (const SparseRow *row = job.rows; row < job.rows + job.row_count; first += row++->count)
        for (size_t i = 0; i < job.block_rows * job.output_stride; i++) {
            size_t r = i / job.output_stride, x = i % job.output_stride,
                   at = row->index * job.output_stride + i;
            double sum = job.bias ? job.bias[row->index + r] + (job.residual ? job.residual[at] : 0)
                                  : before[at];
            for (size_t k = first; x < width && k < first + row->count; k++)
                sum += (double)job.values[k * job.block_rows + r] *
                       job.input[job.columns[k] * job.input_stride + x];
            expect(job.output[at], x < width ? clamped(sum, job.clamp) : before[at]);
        }
}

void check_sparse(const Kernels *kernels) {
    SparseJob job = {.block_rows = random_int(0, 1) ? 1 : SPARSE_BLOCK_ROWS};
    job.vectors = random_size(1, kernels->sparse_vectors + 3);
    job.input_stride = job.vectors * kernels->lanes + random_size(0, 5);
    check_sparse_kernel(kernels->sparse, job, job.vectors * kernels->lanes);
}

void check_sparse_column(const Kernels *kernels) {
    check_sparse_kernel(kernels->sparse_column, (SparseJob){.block_rows = 1, .input_stride = 1}, 1);
}

/* Row `i` of the matrix G, from the interpolation points 0, 1, -1, 2, -2 and infinity. */
static double weight_transform(int m, size_t i, size_t k) {
    const double points[] = {0, 1, -1, 2, -2};
    size_t finite = (size_t)m + 1;
    if (i == finite)
        return k == 2;
    double divisor = 1;
    for (size_t j = 0; j < finite; j++)
        divisor *= j == i ? 1 : points[i] - points[j];
    return pow(points[i], (double)k) / (i == 0 ? fabs(divisor) : divisor);
}

static double pixel_at(const WinogradTile *tile, const float *pixels, size_t y, size_t x,
                       size_t c) {
    if (y < tile->rows.begin || y >= tile->rows.end || x < tile->columns.begin ||
        x >= tile->columns.end)
        return 0;
    return pixels[(y - tile->rows.begin) * tile->line_stride +
                  (x - tile->columns.begin) * tile->pixel_stride + c];
}

static Range random_extent(size_t side) {
    return random_int(0, 1) ? (Range){0, side} : (Range){random_size(0, 1), random_size(2, side)};
}

/* Both transforms, with a product between them, must give each channel's 3x3 convolution. */
void check_winograd(const Kernels *kernels) {
    int m = 2 * random_int(1, 2);
    size_t side = (size_t)m + 2, channels = kernels->lanes * random_size(1, 3);
    WinogradTile in = {m,
                       channels,
                       channels + 3,
                       channels + 1,
                       side * (channels + 1),
                       random_extent(side),
                       random_extent(side)};
    WinogradTile out = in;
    out.channels -= random_int(0, 1) ? random_size(0, kernels->lanes - 1) : 0;
    out.rows = (Range){0, random_size(1, (size_t)m)};
    out.columns = (Range){0, random_size(1, (size_t)m)};
    size_t floats = side * in.line_stride;
    const float *pixels = random_floats(floats), *weights = random_floats(9),
                *bias = random_floats(channels);
    const float *residual = random_int(0, 1) ? random_floats(floats) : nullptr;
    float *positions = nan_floats(side * side * in.position_stride), *output = nan_floats(floats);
    Clamp clamp = random_clamp();
    kernels->winograd_input(&in, pixels, positions);
    for (size_t p = 0; p < side * side; p++) {
        double weight = 0;
        for (size_t k = 0; k < 9; k++)
            weight += weight_transform(m, p / side, k / 3) * weights[k] *
                      weight_transform(m, p % side, k % 3);
        for (size_t c = 0; c < channels; c++)
            positions[p * in.position_stride + c] *= (float)weight;
    }
    kernels->winograd_output(&out, positions, bias, residual, clamp, output);
    for (size_t i = 0; i < floats; i++) {
        size_t y = i / in.line_stride, x = i % in.line_stride / in.pixel_stride,
               c = i % in.pixel_stride;
        bool exists = y < out.rows.end && x < out.columns.end && c < out.channels;
        double sum = exists ? bias[c] + (residual ? residual[i] : 0) : 0;
        for (size_t k = 0; exists && k < 9; k++)
            sum += weights[k] * pixel_at(&in, pixels, y + k / 3, x + k % 3, c);
        expect(output[i], exists ? clamped(sum, clamp) : NAN);
    }
}
