/* Gives each of a set of items one of two sides, at the least total cost (a minimum s-t cut).
 * Both the choice of layouts and the choice of device or edge are this problem. */
#pragma once

#include "base/memory.h"

typedef struct {
    Buffer arcs;
    int vertex_count;
    bool out_of_memory;
} MinCut;

/* Items are numbered from 0. These two stand for things that are fixed to a side. */
enum { MIN_CUT_FIRST_SIDE = -2, MIN_CUT_SECOND_SIDE = -1 };

MinCut min_cut_start(int item_count);

/* Costs are not negative. INFINITY forbids; at least one choice must remain allowed. */
void min_cut_item_costs(MinCut *cut, int item, double on_first, double on_second);

/* Paid if `first` is on the first side while `second` is on the second. */
void min_cut_pair_cost(MinCut *cut, int first, int second, double cost);

/* What a tensor costs to move. It is paid once, however many of its readers are across. */
void min_cut_transfer(MinCut *cut, int writer, const int *readers, size_t reader_count,
                      double to_second, double to_first);

/* Fills one flag for each item, preferring the first side on a tie, and frees the problem. */
bool min_cut_solve(MinCut *cut, bool *on_second, int item_count, Error *error);
