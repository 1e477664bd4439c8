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
