/* A node's side of centralised mode: it sends readings until the cloud confirms that they are
 * stored, and says which weights it holds. The cloud stores a reading once, however often it is
 * sent. */
#pragma once

#include "fog/journal.h"
#include "fog/links.h"

enum { READINGS_PER_MESSAGE = 1000 };

typedef struct {
    bool is_settled;
    uint64_t agreed;
    Holding holding;
} UplinkReport;

/* Zeroed, it has nothing to send. */
typedef struct {
    Links *links;
    Journal *journal;
    Notes notes;
    const double *table;
    uint64_t table_series, table_rows;
    uint64_t table_sent, journal_sent; /* and confirmed */
    bool awaits_receipt, has_reported, has_caught_up;
    UplinkReport reported;
    double send_at;
} Uplink;

/* `table` holds doubles, and may be empty; the journal may be closed. */
bool uplink_start(Uplink *uplink, Links *links, Journal *journal, Buffer table, Notes notes,
                  Error *error);

/* The link has come or gone. */
void uplink_restart(Uplink *uplink);

void uplink_take_receipt(Uplink *uplink, const json_t *receipt);

/* Returns when to call it again. */
double uplink_serve(Uplink *uplink, UplinkReport report, double now);

uint64_t uplink_unsent(const Uplink *uplink);
