#include "predict/samples.h"

#include <sys/file.h>
#include <unistd.h>

enum { SAMPLES_VERSION = 1, LONGEST_LINE = 1024 };

typedef struct {
    char text[LONGEST_LINE];
} Line;

static Line header_line(void) {
    Line line = {"version,machine,type,state,hertz,elapsed,network,fold,seconds,target"};
    for (size_t i = 0; i < FEATURE_COUNT; i++)
        text_append(line.text, sizeof line.text, ",x_%s", FEATURE_NAMES[i]);
    text_append(line.text, sizeof line.text, "\n");
    return line;
}

static bool keep(Samples *samples, const Sample *sample, Error *error) {
    if (!buffer_append(&samples->storage, sample, sizeof *sample, error))
        return false;
    samples->items = (Sample *)samples->storage.data;
    samples->count++;
    samples->next_network = sample->network + 1;
    return true;
}

static bool read_row(Samples *samples, char *row, Profile *profile, Error *error) {
    enum { HERTZ, ELAPSED, NETWORK, FOLD, SECONDS, TARGET, FEATURES };
    const char *version = strsep(&row, ","), *machine = strsep(&row, ","),
               *type = strsep(&row, ",");
    double numbers[FEATURES + FEATURE_COUNT];
    bool ok = strtol(version, nullptr, 10) == SAMPLES_VERSION && strsep(&row, ",");
    for (size_t i = 0; ok && i < COUNT_OF(numbers); i++) {
        char *field = strsep(&row, ","), *end;
        ok = field && fabs(numbers[i] = strtod(field, &end)) < 1e12 && end > field;
    }
    if (!ok || numbers[SECONDS] <= 0 || numbers[HERTZ] < 1 || numbers[NETWORK] < 0 ||
        fabs(numbers[TARGET]) > 40)
        return INVALID(error, "its row %zu is damaged", samples->count + 2);
    if (!text_equal(machine, profile_identity(profile).text))
        return INVALID(error, "it was measured on another kind of machine, %s", machine);
    Sample sample = {{.seconds = numbers[SECONDS] / exp(numbers[TARGET])},
                     numbers[SECONDS],
                     (size_t)numbers[NETWORK]};
    snprintf(sample.description.type, sizeof sample.description.type, "%s", type);
    memcpy(sample.description.features, numbers + FEATURES, sizeof sample.description.features);
    profile->hertz = numbers[HERTZ];
    samples->elapsed = numbers[ELAPSED];
    return keep(samples, &sample, error);
}

/* A run that was killed may have left half a row, which goes. */
static bool read_rows(Samples *samples, Profile *profile, Error *error) {
    Line line;
    if (!fgets(line.text, sizeof line.text, samples->file))
        return fputs(header_line().text, samples->file) >= 0 || FAIL_ERRNO(error, "cannot write");
    if (!text_equal(line.text, header_line().text))
        return INVALID(error, "it is not a table of samples of this version");
    off_t end = ftello(samples->file);
    for (; fgets(line.text, sizeof line.text, samples->file) && !feof(samples->file);
         end = ftello(samples->file))
        if (!read_row(samples, line.text, profile, error))
            return false;
    return (ftruncate(fileno(samples->file), end) == 0 &&
            fseeko(samples->file, 0, SEEK_END) == 0) ||
           FAIL_ERRNO(error, "cannot write");
}

bool samples_open(Samples *samples, const char *path, Profile *profile, Error *error) {
    *samples = (Samples){fopen(path, "a+e")};
    if (!samples->file)
        return FAIL_ERRNO(error, "cannot open %s", path);
    if (flock(fileno(samples->file), LOCK_EX | LOCK_NB) != 0)
        return FAIL(error, CLEAVE_ERROR_SYSTEM, "another run is measuring into %s", path);
    if (fseek(samples->file, 0, SEEK_SET) != 0)
        return FAIL_ERRNO(error, "cannot read %s", path);
    return read_rows(samples, profile, error) ||
           FAIL_IN(error, "cannot resume from %s (remove it to start again)", path);
}

void samples_close(Samples *samples) {
    if (samples->file)
        fclose(samples->file);
    buffer_free(&samples->storage);
}

bool samples_add(Samples *samples, const Sample *sample, const Profile *profile, const char *state,
                 Error *error) {
    fprintf(samples->file, "%d,%s,%s,%s,%.0f,%.2f,%zu,%zu,%.6g,%.6g", SAMPLES_VERSION,
            profile_identity(profile).text, sample->description.type, state, profile->hertz,
            samples->elapsed, sample->network, sample->network % FOLD_COUNT, sample->seconds,
            sample_target(sample));
    for (size_t i = 0; i < FEATURE_COUNT; i++)
        fprintf(samples->file, ",%.5g", sample->description.features[i]);
    fputc('\n', samples->file);
    return keep(samples, sample, error);
}

bool samples_flush(Samples *samples, Error *error) {
    return (fflush(samples->file) == 0 && !ferror(samples->file)) ||
           FAIL_ERRNO(error, "cannot write the samples");
}
