/* Measures what choosing a cut needs: each layer's time on both sides, and the link. */
#pragma once

#include "device/route.h"

/* Both run the request that is in the session's values, a few times. */
bool survey_device(Costs *costs, Session *session, const Part *whole, Pool *pool, Error *error);
bool survey_edge(Costs *costs, Session *session, Remote *remote, const Part *whole, Pool *pool,
                 Error *error);
