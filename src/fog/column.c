#include "fog/column.h"

#include <math.h>

void column_mark_gaps(double *readings, size_t count, const FogNode *node, uint8_t *unusable) {
    for (size_t row = 0; row < count; row++) {
        if (isnan(readings[row]) && node->when_missing == MISSING_HOLD && row > 0)
            readings[row] = readings[row - 1];
        if (isnan(readings[row]) && node->when_missing != MISSING_MEAN)
            unusable[row / 8] |= (uint8_t)(1 << row % 8);
    }
}

Scaling column_measure(const double *readings, const size_t *rows, size_t count,
                       const FogNode *node) {
    double mean = 0, squares = 0, seen = 0;
    for (size_t i = 0; i < count; i++) {
        double reading = readings[rows[i]], step = reading - mean;
        if (isnan(reading))
            continue;
        mean += step / ++seen;
        squares += step * (reading - mean);
    }
    double deviation = seen > 0 ? sqrt(squares / seen) : 0;
    if (node->classes.count == 0)
        return (Scaling){(float)mean, (float)deviation, true};
    Scaling scaling = {0, deviation > 0, true, node->role == FOG_SENSOR && seen > 0};
    size_t counts[MAX_CLASSES] = {};
    for (size_t i = 0; i < count; i++)
        if (!isnan(readings[rows[i]]))
            counts[(size_t)readings[rows[i]]]++;
    for (size_t c = 0; scaling.has_shares && c < node->classes.count; c++)
        scaling.shares[c] = (float)((double)counts[c] / seen);
    return scaling;
}

double column_impurity(const double *labels, const size_t *rows, size_t count,
                       const FogNode *node) {
    double shares[MAX_CLASSES] = {}, error_rate = 0;
    for (size_t i = 0; node->classes.count > 0 && i < count; i++)
        shares[(size_t)labels[rows[i]]] += 1 / (double)count;
    for (size_t c = 0; c < node->classes.count; c++)
        error_rate += shares[c] * (1 - shares[c]);
    return fmax(error_rate, 0);
}

static double scaled(double value, Scaling scaling) {
    return scaling.deviation == 0 ? 0 : (value - scaling.mean) / scaling.deviation;
}

void column_encode(float *outputs, double reading, const FogNode *node, Scaling scaling) {
    size_t classes = node->classes.count;
    for (size_t n = 0; n < node->neurons; n++) {
        double value = classes > 2 ? reading == (double)n : reading;
        if (isnan(reading) && scaling.has_shares)
            value = scaling.shares[classes > 2 ? n : 1];
        else if (isnan(reading))
            value = classes ? 1 / (double)classes : scaling.mean;
        outputs[n] = (float)CLAMP(scaled(value, scaling), -1e30, 1e30);
    }
}

/* Gives each class's log-probability. Two classes have the sums 0 and x. */
static void log_softmax(double *logs, const float *sums, size_t classes) {
    double highest = -INFINITY, total = 0;
    for (size_t c = 0; c < classes; c++) {
        logs[c] = classes > 2 ? sums[c] : c ? *sums : 0;
        highest = fmax(highest, logs[c]);
    }
    for (size_t c = 0; c < classes; c++)
        total += exp(logs[c] - highest);
    for (size_t c = 0; c < classes; c++)
        logs[c] -= highest + log(total);
}

void column_decode(double answer[MAX_CLASSES], const float *sums, const FogNode *node,
                   Scaling scaling) {
    *answer = (double)*sums * scaling.deviation + scaling.mean;
    log_softmax(answer, sums, node->classes.count);
    for (size_t c = 0; c < node->classes.count; c++)
        answer[c] = exp(answer[c]);
}

double column_loss(float *residuals, const float *sums, double expected, const FogNode *node,
                   Scaling scaling) {
    size_t classes = node->classes.count, wanted = classes ? (size_t)expected : 0;
    if (classes == 0) {
        double difference = *sums - scaled(expected, scaling);
        *residuals = (float)difference;
        return difference * difference / 2;
    }
    double logs[MAX_CLASSES] = {};
    log_softmax(logs, sums, classes);
    for (size_t n = 0; n < node->neurons; n++) {
        size_t c = classes > 2 ? n : 1;
        residuals[n] = (float)(exp(logs[c]) - (c == wanted));
    }
    return -logs[wanted];
}

size_t likeliest_class(const double *probabilities, size_t count) {
    size_t best = 0;
    for (size_t c = 1; c < count; c++)
        best = probabilities[c] > probabilities[best] ? c : best;
    return best;
}
