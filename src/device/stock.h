/* What each side lacks of a model, and moving it there. Threads may share it. */
#pragma once

#include "device/library.h"
#include "device/terms.h"

/* Bytes a second at which a slow server stores weights, or reads and packs them. */
#define SLOW_LOADING_RATE 50e6

/* A weight's id, or the number of values for the graph; and where it is to go. */
typedef struct {
    int item;
    Side side;
} Parcel;

typedef struct {
    Terms *terms;
    atomic_size_t *lacking[2]; /* bytes, for each side and item */
    atomic_bool is_surveyed;   /* until then, the server is taken to lack everything */
    atomic_size_t room;        /* the most that the server takes of one model */
    atomic_size_t bytes_sent;  /* that no report has shown yet */
} Stock;

bool stock_create(Stock *stock, Terms *terms, Pool *pool, Error *error);

static inline Parcel graph_parcel(const Stock *stock) {
    return (Parcel){(int)stock->terms->model->graph.value_count, SIDE_EDGE};
}

size_t stock_lacks(const Stock *stock, Parcel parcel);

/* Asks the server what it has. */
bool stock_survey(Stock *stock, HttpClient *http, Error *error);

/* Moves at most `most` bytes, and fails if that gets it no further. */
bool stock_move(Stock *stock, HttpClient *http, Parcel parcel, size_t most, Transfer *transfer,
                Error *error);

bool stock_is_deployed(const Stock *stock, IdList weights);

/* Uploads the graph and the weights, as far as the server lacks them, and waits. */
bool stock_deploy(Stock *stock, HttpClient *http, IdList weights, Error *error);

/* Sent and fetched since it was last called. */
size_t stock_take_bytes_moved(Stock *stock);
