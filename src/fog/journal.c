#include "fog/journal.h"

#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "base/statistics.h"
#include "fog/document.h"

static const char FILE_NAME[] = "readings.bin";

typedef struct {
    char signature[16];
    uint64_t series, first;
} Header;

static const Header BLANK = {"cleave record 1"};

static off_t offset_of(const Journal *journal, uint64_t number) {
    return (off_t)(sizeof(Header) + (number - journal->first) * sizeof(Record));
}

static bool fail_on_file(const Journal *journal, const char *verb, Error *error) {
    return FAIL_ERRNO(error, "cannot %s %s/%s", verb, journal->home->path.text, FILE_NAME);
}

bool journal_read(const Journal *journal, uint64_t first, size_t count, Record *records,
                  Error *error) {
    size_t size = count * sizeof(Record);
    return pread(journal->descriptor, records, size, offset_of(journal, first)) == (ssize_t)size ||
           fail_on_file(journal, "read", error);
}

/* Writes a new file with the records from `first` on. */
static bool rewrite(const Journal *journal, const char *path, uint64_t first, Error *error) {
    Header header = BLANK;
    header.series = journal->series;
    header.first = first;
    AtomicFile file;
    Record records[256];
    bool ok = atomic_file_open(&file, path, error) &&
              atomic_file_write(&file, &header, sizeof header, error);
    for (; ok && first < journal->end; first += COUNT_OF(records)) {
        size_t count = (size_t)MIN(COUNT_OF(records), journal->end - first);
        ok = journal_read(journal, first, count, records, error) &&
             atomic_file_write(&file, records, count * sizeof(Record), error);
    }
    ok = ok && atomic_file_commit(&file, error);
    atomic_file_close(&file);
    return ok && (fsync(journal->home->descriptor) == 0 || fail_on_file(journal, "write", error));
}

/* A power cut may leave part of a record at the end, or zeros. New records overwrite them. */
static bool open_file(Journal *journal, const char *path, Error *error) {
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return fail_on_file(journal, "open", error);
    journal_close(journal);
    journal->descriptor = descriptor;
    journal->is_open = journal->is_synced = true;
    Header header;
    if (pread(descriptor, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.signature, BLANK.signature, sizeof header.signature) != 0)
        return INVALID(error, "%s is damaged or in another format; move it away", path);
    journal->series = header.series;
    journal->first = header.first;
    journal->end = header.first + (file_stamp(path).size - sizeof header) / sizeof(Record);
    for (; journal->end > journal->first; journal->end--) {
        if (!journal_read(journal, journal->end - 1, 1, &journal->last, error))
            return false;
        if (journal->last.time > 0)
            break;
    }
    return true;
}

bool journal_open(Journal *journal, const Home *home, Error *error) {
    Path path;
    *journal = (Journal){home};
    return home_file(&path, home, FILE_NAME, error) &&
           (path_is_file(path.text) ||
            (tag_random(&journal->series, error) && rewrite(journal, path.text, 0, error))) &&
           open_file(journal, path.text, error);
}

void journal_close(Journal *journal) {
    if (journal->is_open)
        close(journal->descriptor);
    journal->is_open = false;
}

/* A broker sends a retained reading again after every restart. */
bool journal_add(Journal *journal, Record record, Error *error) {
    if (record.time == journal->last.time && record.value == journal->last.value)
        return true;
    if (pwrite(journal->descriptor, &record, sizeof record, offset_of(journal, journal->end)) !=
        sizeof record)
        return fail_on_file(journal, "write", error);
    journal->last = record;
    journal->end++;
    journal->is_synced = false;
    return true;
}

bool journal_sync(Journal *journal, Error *error) {
    journal->is_synced = journal->is_synced || fdatasync(journal->descriptor) == 0;
    return journal->is_synced || fail_on_file(journal, "write", error);
}

bool journal_forget_before(Journal *journal, uint64_t number, Error *error) {
    Path path;
    return home_file(&path, journal->home, FILE_NAME, error) &&
           rewrite(journal, path.text, number, error) && open_file(journal, path.text, error);
}

size_t records_row_times(double times[MAX_RECORDED_ROWS], Record *labels, size_t count) {
    qsort(labels, count, sizeof *labels, compare_numbers);
    size_t rows = MIN(count, (size_t)MAX_RECORDED_ROWS);
    for (size_t row = 0; row < rows; row++)
        times[row] = labels[count - rows + row].time;
    return rows;
}

void records_align(double *readings, const double *times, size_t rows, Record *records,
                   size_t count, double max_age) {
    qsort(records, count, sizeof *records, compare_numbers);
    for (size_t row = 0, at = 0; row < rows; row++) {
        while (at + 1 < count &&
               fabs(records[at + 1].time - times[row]) <= fabs(records[at].time - times[row]))
            at++;
        bool is_near = count > 0 && fabs(records[at].time - times[row]) <= max_age;
        readings[row] = is_near ? records[at].value : NAN;
    }
}
