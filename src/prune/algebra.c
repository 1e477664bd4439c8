#include "prune/algebra.h"

/* A block of the right matrix stays in L2 beside one of the left. */
enum { BLOCK_DEPTH = 256, BLOCK_COLUMNS = 256, BLOCK_ROWS = 96, TASK_ROWS = 6 * BLOCK_ROWS };

/* Below this many multiplications, waking the workers costs more than they save. */
enum { SHARED_WORK = 1 << 20 };

bool algebra_start(Algebra *algebra, const Kernels *kernels, Workers *workers, Pool *pool,
                   Error *error) {
    size_t floats = workers_count(workers) * BLOCK_DEPTH * BLOCK_COLUMNS;
    *algebra = (Algebra){kernels, workers, pool_aligned(pool, floats, sizeof(float), error)};
    return algebra->panels != nullptr;
}

typedef struct {
    const Algebra *algebra;
    Multiplication product;
    size_t row_blocks, column_blocks;
} Job;

static void multiply_block(const void *shared, size_t task, size_t thread) {
    const Job *job = shared;
    const Multiplication *m = &job->product;
    Range rows = even_share(m->rows, job->row_blocks, task / job->column_blocks);
    size_t column = task % job->column_blocks * BLOCK_COLUMNS;
    rows.begin = m->is_lower ? MAX(rows.begin, column) : rows.begin;
    float *panels = job->algebra->panels + thread * BLOCK_DEPTH * BLOCK_COLUMNS;
    PanelProduct part = {.input_stride = m->left_stride,
                         .panels = panels,
                         .columns = MIN(m->columns - column, BLOCK_COLUMNS),
                         .output_stride = m->output_stride};
    for (size_t k = 0; rows.begin < rows.end && k < m->depth; k += BLOCK_DEPTH) {
        Matrix right = m->right;
        right.data += k * right.row_stride + column * right.column_stride;
        part.depth = MIN(m->depth - k, BLOCK_DEPTH);
        part.adds = m->adds || k > 0;
        panels_pack(job->algebra->kernels, right, part.depth, part.columns, panels);
        for (size_t row = rows.begin; row < rows.end; row += BLOCK_ROWS) {
            part.input = m->left + row * m->left_stride + k;
            part.rows = MIN(rows.end - row, BLOCK_ROWS);
            part.output = m->output + row * m->output_stride + column;
            panels_multiply(job->algebra->kernels, &part);
        }
    }
}

void algebra_multiply(const Algebra *algebra, Multiplication product) {
    double work = (double)product.rows * (double)product.depth * (double)product.columns;
    Workers *workers = work > SHARED_WORK ? algebra->workers : nullptr;
    Job job = {algebra, product, divide_up(product.rows, TASK_ROWS),
               divide_up(product.columns, BLOCK_COLUMNS)};
    if (job.column_blocks % workers_count(workers))
        job.row_blocks = round_up(job.row_blocks, workers_count(workers));
    workers_run(workers, multiply_block, &job, job.row_blocks * job.column_blocks);
}

void algebra_mirror(float *matrix, size_t size) {
    enum { TILE = 32 };
    for (size_t first = 0; first < size; first += TILE)
        for (size_t row = first; row < size; row++)
            for (size_t column = first; column < MIN(first + TILE, row); column++)
                matrix[column * size + row] = matrix[row * size + column];
}

static void copy_negated(float *to, const float *from, size_t rows, size_t columns, size_t stride) {
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++)
            to[row * stride + column] = -from[row * stride + column];
}

/* Replaces the lower triangle of M by the inverse of L, where M = L L^T, and the upper by zeros.
 * Halving the matrix makes nearly all of the work products. */
static void invert_factor(const Algebra *algebra, float *m, float *scratch, size_t size,
                          size_t stride) {
    if (size == 1) {
        /* Only rounding takes a pivot this low. */
        *m = 1 / sqrtf(fmaxf(*m, 1e-6F));
        return;
    }
    size_t head = size / 2, tail = size - head, below = head * stride;
    float *side = m + below, *corner = side + head, *factor = scratch + below;
    invert_factor(algebra, m, scratch, head, stride);
    algebra_multiply(
        algebra, (Multiplication){side, stride, {m, 1, stride}, tail, head, head, factor, stride});
    copy_negated(side, factor, tail, head, stride);
    algebra_multiply(algebra, (Multiplication){side,
                                               stride,
                                               {factor, 1, stride},
                                               tail,
                                               head,
                                               tail,
                                               corner,
                                               stride,
                                               .adds = true,
                                               .is_lower = true});
    algebra_multiply(
        algebra, (Multiplication){side, stride, {m, stride, 1}, tail, head, head, factor, stride});
    invert_factor(algebra, corner, factor + head, tail, stride);
    algebra_multiply(
        algebra,
        (Multiplication){corner, stride, {factor, stride, 1}, tail, tail, head, side, stride});
    for (size_t row = 0; row < head; row++)
        memset(m + row * stride + head, 0, tail * sizeof *m);
}

void algebra_invert(const Algebra *algebra, float *matrix, float *scratch, size_t size) {
    invert_factor(algebra, matrix, scratch, size, size);
    algebra->kernels->transpose(matrix, size, size, size, scratch, size);
    algebra_multiply(
        algebra,
        (Multiplication){
            scratch, size, {scratch, 1, size}, size, size, size, matrix, size, .is_lower = true});
    algebra_mirror(matrix, size);
}
