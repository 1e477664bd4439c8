#include "fog/uplink.h"

#include <math.h>

#include "fog/document.h"

/* Rewriting the journal for fewer confirmed readings would only wear the disk. */
enum { WORTH_FORGETTING = 4096 };
static const double GATHER_SECONDS = 0.25;

static size_t cloud_of(const Uplink *uplink) { return uplink->links->topology->node_count; }

bool uplink_start(Uplink *uplink, Links *links, Journal *journal, Buffer table, Notes notes,
                  Error *error) {
    *uplink = (Uplink){links,
                       journal,
                       notes,
                       (const double *)table.data,
                       table.size ? tag_of(table.data, table.size) : 0,
                       table.size / sizeof(double)};
    return links_dial(links, cloud_of(uplink), error);
}

/* The table is sent whole each time, as the cloud may have been given another database. */
void uplink_restart(Uplink *uplink) {
    uplink->awaits_receipt = uplink->has_reported = uplink->has_caught_up = false;
    uplink->table_sent = 0;
    uplink->send_at = 0;
}

static uint64_t first_unsent(const Uplink *uplink) {
    return MAX(uplink->journal_sent, uplink->journal->first);
}

uint64_t uplink_unsent(const Uplink *uplink) {
    return uplink->links ? uplink->table_rows - uplink->table_sent + uplink->journal->end -
                               first_unsent(uplink)
                         : 0;
}

void uplink_take_receipt(Uplink *uplink, const json_t *receipt) {
    if (!uplink->awaits_receipt)
        return;
    Journal *journal = uplink->journal;
    uint64_t end = json_whole(receipt, "end");
    uplink->awaits_receipt = false;
    if (json_whole(receipt, "series") == uplink->table_series)
        uplink->table_sent = MIN(end, uplink->table_rows);
    else
        uplink->journal_sent = MIN(end, journal->end);
    /* The last one stays, to know a retained reading that the broker sends again. */
    Error error;
    if (uplink->journal_sent == journal->end && journal->end - journal->first >= WORTH_FORGETTING &&
        !journal_forget_before(journal, journal->end - 1, &error))
        note(uplink->notes, "%s", error.message);
}

static void send_readings(Uplink *uplink) {
    const Journal *journal = uplink->journal;
    bool is_table = uplink->table_sent < uplink->table_rows;
    uint64_t first = is_table ? uplink->table_sent : first_unsent(uplink);
    size_t count =
        (size_t)MIN((is_table ? uplink->table_rows : journal->end) - first, READINGS_PER_MESSAGE);
    Record records[READINGS_PER_MESSAGE];
    Error error;
    if (!is_table && !journal_read(journal, first, count, records, &error)) {
        note(uplink->notes, "%s", error.message);
        return;
    }
    json_t *readings = json_array();
    for (size_t i = 0; i < count; i++) {
        Record record = is_table ? (Record){0, uplink->table[first + i]} : records[i];
        json_array_append_new(
            readings, json_pack("[o, o]", json_finite(record.time), json_finite(record.value)));
    }
    uplink->awaits_receipt = true;
    links_tell(uplink->links, cloud_of(uplink),
               json_pack("{s:s, s:I, s:I, s:o}", "type", "readings", "series",
                         (json_int_t)(is_table ? uplink->table_series : journal->series), "first",
                         (json_int_t)first, "readings", readings));
}

static bool is_same_report(UplinkReport a, UplinkReport b) {
    return a.is_settled == b.is_settled && a.agreed == b.agreed &&
           memcmp(&a.holding, &b.holding, sizeof a.holding) == 0;
}

static void send_report(Uplink *uplink, UplinkReport report) {
    uplink->reported = report;
    uplink->has_reported = true;
    links_tell(uplink->links, cloud_of(uplink),
               json_pack("{s:s, s:b, s:I, s:[I, I], s:I, s:b}", "type", "report", "settled",
                         report.is_settled, "agreed", (json_int_t)report.agreed, "holds",
                         (json_int_t)report.holding.tags[0], (json_int_t)report.holding.tags[1],
                         "table", (json_int_t)uplink->table_series, "caught_up",
                         uplink->has_caught_up));
}

double uplink_serve(Uplink *uplink, UplinkReport report, double now) {
    if (!uplink->links->links[cloud_of(uplink)].is_up)
        return INFINITY;
    uint64_t unsent = uplink_unsent(uplink);
    bool catches_up = !uplink->has_caught_up && unsent == 0;
    uplink->has_caught_up |= catches_up;
    if (catches_up || !uplink->has_reported || !is_same_report(report, uplink->reported))
        send_report(uplink, report);
    if (unsent == 0 || uplink->awaits_receipt)
        return INFINITY;
    if (now >= uplink->send_at) {
        send_readings(uplink);
        bool is_behind = unsent > READINGS_PER_MESSAGE && uplink->awaits_receipt;
        uplink->send_at = is_behind ? now : now + GATHER_SECONDS;
    }
    return uplink->awaits_receipt ? INFINITY : uplink->send_at;
}
