/* One instruction set's build of the kernels in training.h. */
#pragma once

#include "kernels/channels.h"
#include "kernels/outer_products.h"
#include "kernels/slopes.h"
#include "kernels/window_gradients.h"
#include "kernels/winograd_gradients.h"

static const TrainingKernels TRAINING_KERNELS = {
    .outer_products = outer_products,
    .gather_pixels = gather_pixels,
    .winograd_weights = winograd_weights,
    .winograd_weight_gradients = winograd_weight_gradients,
    .winograd_output_gradients = winograd_output_gradients,
    .depthwise_weight_gradients = depthwise_weight_gradients,
    .depthwise_input_gradients = depthwise_input_gradients,
    .route_to_maximum = route_to_maximum,
    .channel_moments = channel_moments,
    .channel_gradient_sums = channel_gradient_sums,
    .channel_affine = channel_affine,
    .channel_input_gradients = channel_input_gradients,
    .activation_gradients = activation_gradients,
};
