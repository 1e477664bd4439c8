/* How well an actuator's answers match its labels. */
#pragma once

#include "fog/team.h"

/* An object with "accuracy", and for two classes "average_precision"; or with "r2" and "rmse". */
json_t *score_answers(const FogNode *node, const double *answers, const double *labels, Rows rows,
                      Error *error);
