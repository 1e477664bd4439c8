#include "train/loss.h"

double loss_squared_error(Variable output, const float *targets) {
    double sum = 0;
    for (size_t i = 0; i < output.count; i++) {
        float difference = output.values[i] - targets[i];
        output.gradients[i] = 2 * difference / (float)output.count;
        sum += (double)difference * difference;
    }
    return sum / (double)output.count;
}

/* The logarithm of the sum of e^(logit / temperature). */
static double log_partition(const float *logits, size_t count, double temperature) {
    double peak = -INFINITY, sum = 0;
    for (size_t i = 0; i < count; i++)
        peak = MAX(peak, logits[i]);
    for (size_t i = 0; i < count; i++)
        sum += exp((logits[i] - peak) / temperature);
    return peak / temperature + log(sum);
}

double loss_cross_entropy(Variable output, size_t rows, const int *labels, float weight) {
    size_t labelled = 0, classes = output.count / MAX(rows, 1);
    for (size_t row = 0; row < rows; row++) {
        if (labels[row] >= 0 && (size_t)labels[row] >= classes)
            return NAN;
        labelled += labels[row] >= 0;
    }
    double sum = 0, share = 1 / (double)MAX(labelled, 1);
    for (size_t row = 0; row < rows; row++) {
        if (labels[row] < 0)
            continue;
        const float *logits = output.values + row * classes;
        double partition = log_partition(logits, classes, 1);
        sum += partition - logits[labels[row]];
        for (size_t i = 0; i < classes; i++)
            output.gradients[row * classes + i] +=
                (float)(weight * share * (exp(logits[i] - partition) - (i == (size_t)labels[row])));
    }
    return sum * share;
}

double loss_distillation(Variable output, size_t rows, const float *teacher_logits,
                         float temperature, float weight) {
    size_t classes = output.count / MAX(rows, 1);
    double sum = 0, heat = temperature, share = heat / (double)MAX(rows, 1);
    for (size_t first = 0; first < rows * classes; first += classes) {
        double partition = log_partition(output.values + first, classes, heat);
        double teacher_partition = log_partition(teacher_logits + first, classes, heat);
        for (size_t i = first; i < first + classes; i++) {
            double log_given = output.values[i] / heat - partition;
            double log_wanted = teacher_logits[i] / heat - teacher_partition;
            double wanted = exp(log_wanted);
            sum += wanted == 0 ? 0 : wanted * (log_wanted - log_given);
            output.gradients[i] += (float)(weight * share * (exp(log_given) - wanted));
        }
    }
    return sum * share * heat;
}
