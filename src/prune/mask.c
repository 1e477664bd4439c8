#include "prune/mask.h"

#include <math.h>
#include <string.h>

#include "base/sizes.h"

/* A score is a float that is not negative, so its bits sort as it does. */
typedef union {
    float real;
    uint32_t bits;
} Score;

size_t matrix_zeros(WeightMatrix matrix) {
    size_t zeros = 0;
    for (size_t i = 0; i < matrix_count(matrix); i++)
        zeros += matrix.data[i] == 0;
    return zeros;
}

double matrix_squares(WeightMatrix matrix) {
    double sum = 0;
    for (size_t i = 0; i < matrix_count(matrix); i++)
        sum += (double)matrix.data[i] * matrix.data[i];
    return sum;
}

/* Each weight gets its block's mean square. */
static void score_blocks(Score *scores, WeightMatrix matrix, size_t block) {
    size_t depth = matrix_depth(matrix);
    for (size_t row = 0; row < matrix.rows; row += block) {
        size_t height = MIN(block, matrix.rows - row);
        const float *weights = matrix.data + row * depth;
        Score *first = scores + row * depth;
        float share = 1 / (float)height;
        for (size_t k = 0; k < depth; k++)
            first[k].real = share * weights[k] * weights[k];
        for (size_t r = 1; r < height; r++)
            for (size_t k = 0; k < depth; k++)
                first[k].real += share * weights[r * depth + k] * weights[r * depth + k];
        for (size_t r = 1; r < height; r++)
            memcpy(first + r * depth, first, depth * sizeof *first);
    }
}

static void protect_largest(Score *group, size_t size, size_t step, size_t kept) {
    for (size_t round = 0; round < MIN(kept, size); round++) {
        Score *largest = nullptr;
        for (Score *score = group; score < group + size * step; score += step)
            if (!isinf(score->real) && (!largest || score->real > largest->real))
                largest = score;
        if (largest)
            largest->real = INFINITY;
    }
}

static void protect_groups(Score *scores, WeightMatrix matrix, Pattern pattern) {
    for (size_t row = 0; row < matrix.rows; row++)
        for (size_t channel = 0; channel < matrix.channels; channel += pattern.of)
            for (size_t position = 0; position < matrix.positions; position++)
                protect_largest(
                    scores + (row * matrix.channels + channel) * matrix.positions + position,
                    MIN(pattern.of, matrix.channels - channel), matrix.positions, pattern.kept);
}

/* The bits of the `*rank`th lowest score, from 1. It leaves how many of that score belong to the
 * lowest. Counting digit by digit takes three passes, whatever the order of the scores. */
static uint32_t select_score(const Score *scores, size_t count, size_t *rank) {
    enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };
    uint64_t prefix = 0;
    for (int shift = 2 * DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        size_t tallies[DIGITS] = {}, digit = 0;
        for (size_t i = 0; i < count; i++)
            if (scores[i].bits >> shift >> DIGIT_BITS == prefix)
                tallies[scores[i].bits >> shift & (DIGITS - 1)]++;
        for (; tallies[digit] < *rank; digit++)
            *rank -= tallies[digit];
        prefix = prefix << DIGIT_BITS | digit;
    }
    return (uint32_t)prefix;
}

static void zero_below(WeightMatrix matrix, const Score *scores, size_t block, uint32_t threshold,
                       size_t *ties) {
    size_t depth = matrix_depth(matrix), count = matrix_count(matrix);
    for (size_t i = 0; i < count; i++)
        matrix.data[i] = scores[i].bits < threshold ? 0 : matrix.data[i];
    for (size_t row = 0; *ties > 0 && row < matrix.rows; row += block)
        for (size_t k = 0; *ties > 0 && k < depth; k++) {
            if (scores[row * depth + k].bits != threshold)
                continue;
            size_t height = MIN(block, matrix.rows - row);
            for (size_t r = row; r < row + height; r++)
                matrix.data[r * depth + k] = 0;
            *ties -= MIN(*ties, height);
        }
}

bool mask_smallest(const WeightMatrix *matrices, size_t count, Pattern pattern, double sparsity,
                   Buffer *scratch, Error *error) {
    size_t total = 0;
    for (size_t m = 0; m < count; m++)
        total += matrix_count(matrices[m]);
    /* So that 0.7 of 10 is 7, however that was rounded. */
    size_t rank = (size_t)fmax(ceil(fmin(sparsity, 1) * (double)total - 1e-6), 0);
    if (rank == 0)
        return true;
    if (!buffer_resize(scratch, multiply_sizes(total, sizeof(Score)), error))
        return false;
    Score *scores = (Score *)scratch->data;
    for (size_t m = 0, first = 0; m < count; first += matrix_count(matrices[m++])) {
        score_blocks(scores + first, matrices[m], pattern.block);
        if (pattern.of)
            protect_groups(scores + first, matrices[m], pattern);
    }
    Score threshold = {.bits = select_score(scores, total, &rank)};
    size_t ties = isfinite(threshold.real) ? rank : 0;
    for (size_t m = 0, first = 0; m < count; first += matrix_count(matrices[m++]))
        zero_below(matrices[m], scores + first, pattern.block, threshold.bits, &ties);
    return true;
}

double ramp_share(const Ramp *ramp, size_t step) {
    if (ramp->kind == RAMP_NONE || step < ramp->begin_step)
        return -1;
    if (ramp->kind == RAMP_CONSTANT)
        return step == ramp->begin_step ? 1 : -1;
    if (step >= ramp->end_step)
        return step == ramp->end_step ? 1 : -1;
    size_t done = step - ramp->begin_step;
    double left = 1 - (double)done / (double)(ramp->end_step - ramp->begin_step);
    return done % ramp->frequency ? -1 : 1 - (1 - ramp->initial) * pow(left, ramp->power);
}
