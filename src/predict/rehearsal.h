/* Forecasts past shapes that depend on data, by running the model once as far as the last of them.
 */
#pragma once

#include "predict/forecast.h"

/* Gives the layers that new forecasts of one model had to leave out their times and shapes. A
 * subgraph's time goes to its If, Loop or Scan. `values` has the whole's inputs, and zeros stand in
 * for data that they lack. If the model cannot run on them, the rest stays without a time. */
void forecasts_rehearse(Forecast *forecasts, size_t count, const Tensor *values);
