/* Rearranges a convolution's weights into panels, on all threads, because training does so twice in
 * every step. */
#include "ops/sliding.h"
#include "train/convolution.h"

/* A piece is some channels of one panel. This many of its rows fit L1. */
enum { PIECE_ROWS = 144 };

typedef struct {
    const Convolution *conv;
    bool is_winograd;
    size_t positions, piece_channels, pieces, panels;
} Packer;

static Packer plan_packing(const Step *step, const Convolution *conv, bool is_winograd) {
    size_t piece_channels = MAX(PIECE_ROWS / conv->stored_taps, 1);
    return (Packer){conv,
                    is_winograd,
                    is_winograd ? WINOGRAD_POSITIONS : window_positions(&conv->window),
                    piece_channels,
                    divide_up(conv->channels, piece_channels),
                    divide_up(conv->outputs, step->kernels->gemm_columns)};
}

size_t convolution_bias_floats(const Step *step, const Convolution *conv) {
    return conv->groups * round_up(conv->outputs, step->kernels->lanes);
}

void convolution_reserve_packing(const Step *step, const Convolution *conv, bool is_winograd) {
    Packer packer = plan_packing(step, conv, is_winograd);
    step_reserve(step,
                 convolution_bias_floats(step, conv) * (1 + packer.positions * conv->channels),
                 packer.piece_channels * conv->stored_taps * step->kernels->gemm_columns);
}

/* A row of `width` for each channel and stored tap. */
static void load_rows(const Step *step, const Convolution *conv, const float *from, size_t outputs,
                      size_t channels, float *rows, size_t width) {
    size_t taps = conv->stored_taps;
    if (outputs < width)
        memset(rows, 0, channels * taps * width * sizeof(float));
    if (conv->channel_stride == taps) {
        step->kernels->transpose(from, conv->output_stride, outputs, channels * taps, rows, width);
        return;
    }
    for (size_t c = 0; c < channels; c++, from += conv->channel_stride, rows += taps * width) {
        if (taps == 1)
            memcpy(rows, from, outputs * sizeof(float));
        else
            step->kernels->transpose(from, taps, outputs, taps, rows, width);
    }
}

/* From one channel's rows to its place at each position of the panel. */
static void place_channel(const Step *step, const Packer *packer, const float *rows, float *to,
                          size_t width) {
    const Convolution *conv = packer->conv;
    size_t position_stride = conv->channels * width;
    rows += conv->first_tap * (ptrdiff_t)width;
    if (packer->is_winograd) {
        step->kernels->training->winograd_weights(rows, conv->tap_across * (ptrdiff_t)width, to,
                                                  position_stride, width);
        return;
    }
    for (int y = 0; y < conv->window.y.size; y++)
        for (int x = 0; x < conv->window.x.size; x++, to += position_stride)
            memcpy(to, rows + (y * conv->tap_down + x * conv->tap_across) * (ptrdiff_t)width,
                   width * sizeof(float));
}

static void pack_pieces(const Step *step, const void *job, Range pieces, float *scratch) {
    const Packer *packer = job;
    const Convolution *conv = packer->conv;
    size_t lanes = step->kernels->lanes, columns = step->kernels->gemm_columns;
    size_t taps = conv->stored_taps, depth = packer->positions * conv->channels;
    float *panels = step->space->shared_scratch + convolution_bias_floats(step, conv);
    for (size_t piece = pieces.begin; piece < pieces.end; piece++) {
        size_t panel = piece / packer->pieces, group = panel / packer->panels;
        size_t first = panel % packer->panels * columns;
        size_t channel = piece % packer->pieces * packer->piece_channels;
        size_t outputs = MIN(conv->outputs - first, columns), width = round_up(outputs, lanes);
        size_t channels = MIN(conv->channels - channel, packer->piece_channels);
        float *to =
            panels + (group * round_up(conv->outputs, lanes) + first) * depth + channel * width;
        const float *from = conv->weights + group * conv->outputs * conv->channels * taps +
                            first * conv->output_stride + channel * conv->channel_stride;
        load_rows(step, conv, from, outputs, channels, taps == 1 ? to : scratch, width);
        for (size_t c = 0; taps > 1 && c < channels; c++)
            place_channel(step, packer, scratch + c * taps * width, to + c * width, width);
    }
}

void convolution_pack(const Step *step, const Convolution *conv, bool is_winograd) {
    size_t floats = convolution_bias_floats(step, conv);
    float *bias = memset(step->space->shared_scratch, 0, floats * sizeof(float));
    for (size_t group = 0; conv->bias && group < conv->groups; group++)
        memcpy(bias + group * (floats / conv->groups), conv->bias + group * conv->outputs,
               conv->outputs * sizeof(float));
    Packer packer = plan_packing(step, conv, is_winograd);
    size_t pieces = conv->groups * packer.panels * packer.pieces;
    if (packer.positions > 0)
        step_in_parallel(step, pack_pieces, &packer, pieces,
                         floats * packer.positions * conv->channels / pieces / 2);
}
