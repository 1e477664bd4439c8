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

void check_gemm_one_row(const Kernels *kernels) {
    size_t depth = random_size(0, 30), width = kernels->gemm_columns;
    GemmJob job = {random_floats(depth),
                   {0, 1},
                   1,
                   .runs_down.count = 1,
                   .runs_across.count = 1,
                   .run_length = depth,
                   .columns = ROW_PANELS * width,
                   .clamp = random_clamp()};
    const float *panels = job.panel = random_floats(depth * job.columns);
    job.bias = random_floats(job.columns);
    job.residual = random_int(0, 1) ? random_floats(job.columns) : nullptr;
    job.output = nan_floats(job.columns);
    kernels->gemm(&job);
    for (size_t c = 0; c < job.columns; c++) {
        job.panel = panels + c / width * depth * width;
        expect(job.output[c], clamped(row_product(&job, 0, c % width, width) + job.bias[c] +
                                          (job.residual ? job.residual[c] : 0),
                                      job.clamp));
    }
}

static size_t group_rows(const SparseJob *job) {
    return job->block_rows > 1 ? job->block_rows : SPARSE_GROUP_ROWS;
}

/* Rows in reverse order, of any length from none on. */
static void make_matrix(SparseJob *job, size_t input_floats) {
    enum { LONGEST = 12 };
    size_t rows = job->group_count * group_rows(job);
    SparseGroup *groups = zeroed(job->group_count, sizeof *groups);
    uint16_t *offsets = zeroed(rows * LONGEST, sizeof *offsets);
    for (size_t g = 0; g < job->group_count; g++) {
        groups[g].count = (uint16_t)random_int(0, LONGEST);
        for (size_t r = 0; r < SPARSE_GROUP_ROWS; r++)
            groups[g].rows[r] =
                (uint16_t)(job->block_rows > 1 ? rows - (g + 1) * job->block_rows
                                               : rows - 1 - g - r * job->group_count);
    }
    for (size_t i = 0; i < rows * LONGEST; i++)
        offsets[i] = (uint16_t)random_size(0, input_floats);
    job->groups = groups;
    job->offsets = offsets;
    job->values = random_floats(rows * LONGEST);
}

static void check_sparse_kernel(void (*kernel)(const SparseJob *), SparseJob job, size_t width) {
    size_t input_floats = random_size(1, 400);
    job.group_count = random_size(1, 6);
    job.output_stride = width + random_size(0, 3);
    job.sums_stride = width + random_size(0, 3);
    job.clamp = random_clamp();
    job.prefetches = random_int(0, 1);
    make_matrix(&job, input_floats);
    size_t each = group_rows(&job), rows = job.group_count * each, first = 0;
    job.input = random_floats(input_floats * MAX(job.input_stride, 1) + width);
    job.bias = random_int(0, 2) ? random_floats(rows) : nullptr;
    job.sums = random_floats(rows * job.sums_stride);
    job.residual = random_int(0, 1) ? random_floats(rows * job.output_stride) : nullptr;
    job.output = nan_floats(rows * job.output_stride);
    kernel(&job);
    for (const SparseGroup *group = job.groups; group < job.groups + job.group_count;
         first += group++->count)
        for (size_t i = 0; i < each * job.output_stride; i++) {
            size_t r = i / job.output_stride, x = i % job.output_stride;
            size_t row = job.block_rows > 1 ? group->rows[0] + r : group->rows[r];
            size_t at = row * job.output_stride + x;
            if (x >= width) {
                expect(job.output[at], NAN);
                continue;
            }
            double sum = (job.bias ? job.bias[row] : job.sums[row * job.sums_stride + x]) +
                         (job.residual ? job.residual[at] : 0);
            for (size_t k = first; k < first + group->count; k++)
                sum += (double)job.values[k * each + r] *
                       job.input[job.offsets[job.block_rows > 1 ? k : k * each + r] *
                                     MAX(job.input_stride, 1) +
                                 x];
            expect(job.output[at], clamped(sum, job.clamp));
        }
}

void check_sparse(const Kernels *kernels) {
    SparseJob job = {.block_rows = random_int(0, 1) ? 1 : SPARSE_BLOCK_ROWS};
    job.vectors = random_size(1, sparse_tile_vectors(kernels, job.block_rows));
    job.input_stride = random_size(0, 2);
    check_sparse_kernel(kernels->sparse, job, job.vectors * kernels->lanes);
}

void check_sparse_column(const Kernels *kernels) {
    check_sparse_kernel(kernels->sparse_column, (SparseJob){.block_rows = 1}, 1);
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
