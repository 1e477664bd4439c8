#include "ops/dense_product.h"

#include "kernels/half.h"
#include "ops/panels.h"

/* With fewer rows than this for each panel, the weights cannot arrive in time. */
enum { FEWEST_BLOCK_TILES = 8 };

/* Of the panels that go together. */
static size_t panel_width(const Kernels *kernels, size_t rows) {
    return kernels->gemm_columns * (rows == 1 ? ROW_PANELS : 1);
}

DenseProduct dense_product_plan(const Machine *machine, size_t rows, size_t depth, size_t columns,
                                size_t groups) {
    const Kernels *kernels = machine->kernels;
    DenseProduct product = {rows,
                            depth,
                            groups,
                            columns,
                            .panels = divide_up(columns, panel_width(kernels, rows)),
                            .joined = 1};
    size_t half_l2 = machine->l2_bytes / 2 / sizeof(float);
    size_t fewest_rows = FEWEST_BLOCK_TILES * kernels->gemm_rows;
    /* Either the weights stay in L2 while the rows pass through, or the other way round. */
    product.prefetches = depth * columns > half_l2 || rows < 2 * fewest_rows;
    size_t block_rows =
        product.prefetches ? MAX(half_l2 / MAX(depth, 1), fewest_rows) : fewest_rows;
    product.row_blocks = MAX((rows + block_rows / 2) / block_rows, 1);
    bool rows_are_shared_out = product.row_blocks >= 8 * machine->threads;
    product.panel_blocks = rows_are_shared_out ? 1 : product.panels;
    return product;
}

DenseProduct dense_product_plan_for(const Weights *weights, size_t rows, size_t groups) {
    const Layer *layer = weights->layer;
    bool is_bfloat = layer->machine->kernels->bfloat && layer->has_constant_weights &&
                     weights->channels % 2 == 0;
    /* Groups that are narrower than a vector share one. */
    size_t columns = weights->outputs / groups;
    size_t joined = CLAMP(layer->machine->kernels->lanes / MAX(columns, 1), 1, groups);
    while (groups % joined)
        joined--;
    DenseProduct product =
        dense_product_plan(layer->machine, rows, joined * weights_depth(weights) >> is_bfloat,
                           joined * columns, groups / joined);
    product.joined = joined;
    product.is_bfloat = is_bfloat;
    return product;
}

double dense_product_cost(const Machine *machine, const DenseProduct *product) {
    size_t vectors = divide_up(product->columns, machine->kernels->lanes);
    /* Two multiply-adds a cycle, given enough sums to hide their latency. */
    double cycles_per_vector = vectors == 1 ? 0.7 : 0.53;
    double compute = (double)product->rows * (double)(product->groups * vectors) *
                     ((double)product->depth * cycles_per_vector + 3);
    double bytes = (double)dense_product_packed_floats(machine, product) * sizeof(float);
    return fmax(compute, bytes / MEMORY_BYTES_PER_CYCLE);
}

size_t dense_product_packed_floats(const Machine *machine, const DenseProduct *product) {
    return product->groups * round_up(product->columns, machine->kernels->lanes) *
           (product->depth + 1);
}

static float *pack_panel(const DenseProduct *product, const Weights *weights, size_t first,
                         size_t count, size_t width, float *panel) {
    enum { CHANNELS_AT_ONCE = 16 }; /* so that both sides stay in L1 */
    size_t floats = product->depth * width, run = product->joined * weights->channels;
    if (count < width || product->joined > 1)
        memset(panel, 0, floats * sizeof(float));
    for (size_t begin = 0; begin < weights->channels; begin += CHANNELS_AT_ONCE) {
        size_t end = MIN(begin + CHANNELS_AT_ONCE, weights->channels);
        for (size_t column = 0; column < count; column++) {
            const float *row = weights_at(weights, first + column, 0);
            float scale = weights_scale(weights, first + column);
            size_t skipped = column / (product->columns / product->joined) * weights->channels;
            for (size_t p = 0; p < weights->positions; p++)
                for (size_t c = begin, k = p * run + skipped + c; c < end; c++, k++) {
                    float weight = scale * row[c * weights->channel_stride + p];
                    if (product->is_bfloat)
                        ((uint16_t *)(panel + k / 2 * width + column))[k % 2] =
                            bfloat_of_float(weight);
                    else
                        panel[k * width + column] = weight;
                }
        }
    }
    return panel + floats;
}

void dense_product_pack(const DenseProduct *product, const Weights *weights, float *packed) {
    const Kernels *kernels = weights->layer->machine->kernels;
    size_t columns = product->columns;
    for (size_t group = 0; group < product->groups; group++) {
        for (size_t column = 0; column < round_up(columns, kernels->lanes); column++)
            *packed++ = column < columns ? weights_bias(weights, group * columns + column) : 0;
        if (!product->is_bfloat && product->joined == 1 && weights->positions == 1 &&
            weights->factor == 1 && !weights->layer->epilogue.scale) {
            Matrix matrix = {weights_at(weights, group * columns, 0), weights->channel_stride,
                             weights->output_stride};
            panels_pack(kernels, matrix, product->depth, columns, packed);
            packed += panels_floats(kernels, product->depth, columns);
            continue;
        }
        for (size_t column = 0; column < columns; column += kernels->gemm_columns) {
            size_t count = MIN(columns - column, kernels->gemm_columns);
            packed = pack_panel(product, weights, group * columns + column, count,
                                round_up(count, kernels->lanes), packed);
        }
    }
}

typedef struct {
    const DenseProduct *product;
    const float *packed;
    const GemmJob *job;
} Multiplication;

/* Blocks of whole register tiles, as far as the rows allow. */
static Range block_rows(const DenseProduct *product, size_t tile_rows, size_t block) {
    Range tiles = even_share(divide_up(product->rows, tile_rows), product->row_blocks, block);
    return (Range){tiles.begin * tile_rows, MIN(tiles.end * tile_rows, product->rows)};
}

/* A panel shares L2 with the rows and with the next one, so a deep one goes piece by piece. */
static void multiply_panel(const Machine *machine, const DenseProduct *product,
                           const GemmJob *job) {
    enum { PIECES_IN_L2 = 5 };
    const Kernels *kernels = machine->kernels;
    void (*gemm)(const GemmJob *) = product->is_bfloat ? kernels->bfloat->gemm : kernels->gemm;
    size_t width = round_up(job->columns, kernels->lanes), depth = product->depth;
    size_t bytes = PIECES_IN_L2 * depth * width * sizeof(float);
    if (bytes <= machine->l2_bytes || job->run_length < depth ||
        product->rows <= kernels->gemm_rows) {
        gemm(job);
        return;
    }
    GemmJob piece = *job;
    for (size_t i = 0, count = divide_up(bytes, machine->l2_bytes); i < count; i++) {
        piece.run_length = range_size(even_share(depth, count, i));
        piece.clamp = i + 1 < count ? NO_CLAMP : job->clamp;
        gemm(&piece);
        piece.input += piece.run_length;
        piece.panel += piece.run_length * width;
        piece.bias = nullptr;
        piece.residual = job->output;
    }
}

static void multiply_blocks(const Run *run, Range blocks, float *) {
    const Kernels *kernels = run->layer->machine->kernels;
    const Multiplication *whole = run->job;
    const DenseProduct *product = whole->product;
    size_t padded = round_up(product->columns, kernels->lanes);
    GemmJob job = *whole->job;
    size_t width = panel_width(kernels, product->rows);
    bool is_one_run = job.run_length == product->depth;
    job.clamp = epilogue_clamp(run->layer);
    job.prefetches = product->prefetches;
    for (size_t block = blocks.begin; block < blocks.end; block++) {
        size_t outer = block / product->panel_blocks, group = outer % product->groups;
        Range panels =
            even_share(product->panels, product->panel_blocks, block % product->panel_blocks);
        job.rows = block_rows(product, kernels->gemm_rows, outer / product->groups);
        job.input = whole->job->input + group * job.run_length;
        const float *bias = whole->packed + group * padded * (product->depth + 1);
        size_t begin = panels.begin * width;
        size_t end = MIN(panels.end * width, product->columns);
        size_t corner = job.rows.begin * job.output_stride + group * product->columns;
        for (size_t column = begin; column < end; column += job.columns) {
            job.columns = is_one_run && end - column >= width
                              ? width
                              : MIN(end - column, kernels->gemm_columns);
            job.bias = bias + column;
            job.panel = bias + padded + column * product->depth;
            job.output = whole->job->output + corner + column;
            job.residual = whole->job->residual ? whole->job->residual + corner + column : nullptr;
            multiply_panel(run->layer->machine, product, &job);
        }
        epilogue_activate(run->layer, whole->job->output + corner + begin,
                          job.rows.end - job.rows.begin, end - begin, job.output_stride);
    }
}

void dense_product_run(const Run *run, const DenseProduct *product, const float *packed,
                       const GemmJob *job) {
    Run multiplying = *run;
    multiplying.job = &(Multiplication){product, packed, job};
    size_t blocks = product->row_blocks * product->groups * product->panel_blocks;
    run_in_parallel(&multiplying, multiply_blocks, blocks,
                    (size_t)dense_product_cost(run->layer->machine, product) / blocks);
}
