/* What a plan needs that is not yet where it would run. */
#pragma once

#include "device/course.h"
#include "device/stock.h"

typedef struct {
    Parcel *parcels; /* in the order of the layers */
    size_t count;
    double bytes[2];   /* lacking on each side */
    double edge_bytes; /* of all the server's layers */
    uint8_t *sides_of; /* scratch: a bit for each side, for each value */
} Needs;

bool needs_create(Needs *needs, const Graph *graph, Pool *pool, Error *error);

/* Returns whether there are any. */
bool needs_list(Needs *needs, const Course *course, const Plan *plan, const Stock *stock);

void needs_reverse(Needs *needs);

/* Makes each layer take next to forever on a side that lacks its weights, until the course's
 * conditions are set again. So a plan has such a layer only if it must. */
void needs_avoid(Needs *needs, Course *course, const Stock *stock);

/* Whether the server is of more use with the last half of the plan's weights than with the first.
 */
bool needs_start_at_end(Course *course, const Plan *plan, Plan *scratch,
                        const Conditions *conditions);
