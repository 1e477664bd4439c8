#include "device/terms.h"

#include <strings.h>

#include "device/library.h"

enum { MAX_CALIBRATION_BYTES = 64 << 20, RADIO_NUMBERS = 5 };

/* Milliwatts for each Mbit/s up and down, as a base and in the tail, and the tail's seconds. After
 * Huang et al., "A close examination of performance and power characteristics of 4G LTE networks",
 * MobiSys 2012. */
static const struct {
    const char *name, *numbers;
} RADIOS[] = {{"wifi", "283.17,137.01,132.86,119,0.24"},
              {"lte", "438.39,51.97,1288.04,1060,11.6"},
              {"3g", "868.98,122.12,817.88,804,8.1"}};

/* A Raspberry Pi 4. */
static const double IDLE_WATTS = 2.7, BUSY_WATTS = 6.4;

static bool read_power(Power *power, const cleave_edge_options *options, Error *error) {
    const char *radio = options->radio ? options->radio : RADIOS[0].name;
    for (size_t i = 0; i < COUNT_OF(RADIOS); i++)
        radio = strcasecmp(radio, RADIOS[i].name) == 0 ? RADIOS[i].numbers : radio;
    double n[RADIO_NUMBERS];
    if (text_numbers(n, RADIO_NUMBERS, radio) != RADIO_NUMBERS ||
        fmin(fmin(fmin(n[0], n[1]), fmin(n[2], n[3])), n[4]) < 0)
        return FAIL(
            error, CLEAVE_ERROR_USAGE,
            "the radio is '%s', but must be wifi, lte, 3g, or five numbers: milliwatts for each "
            "Mbit/s up and down, as a base and in the tail, and the tail's seconds",
            radio);
    bool is_given = options->busy_watts != 0 || options->idle_watts != 0;
    *power = (Power){is_given ? options->idle_watts : IDLE_WATTS,
                     is_given ? options->busy_watts : BUSY_WATTS,
                     n[0] / 1e3,
                     n[1] / 1e3,
                     n[2] / 1e3,
                     n[3] / 1e3,
                     n[4]};
    return (power->idle >= 0 && power->busy >= power->idle && isfinite(power->busy)) ||
           FAIL(error, CLEAVE_ERROR_USAGE, "the busy power must be at least the idle power");
}

static bool read_calibration(Terms *terms, const char *path, Error *error) {
    Buffer file = {};
    bool ok = file_read(path, MAX_CALIBRATION_BYTES, &file, error) &&
              (calibration_parse(&terms->calibration, (Span){file.data, file.size}, error) ||
               FAIL_IN(error, "%s", path));
    buffer_free(&file);
    return ok && terms_manifest(terms, nullptr, error) &&
           (text_equal(terms->calibration.model, terms->manifest.digest.text) ||
            INVALID(error, "%s was measured on another model or image recipe", path));
}

/* While layers are packed, they take their memory twice. 0 if all of them surely fit. */
static size_t memory_for_fetched(const Graph *graph) {
    double room = monitor_read(&(Monitor){}).memory_free / 3, weights = 0;
    for (size_t v = 0; v < graph->value_count; v++)
        weights += graph->values[v].is_weight ? (double)tensor_bytes(&graph->values[v].tensor) : 0;
    return 4 * weights < room ? 0 : (size_t)fmax(room, 1);
}

bool terms_read(Terms *terms, const Model *model, size_t threads,
                const cleave_edge_options *options, Error *error) {
    *terms = (Terms){model,
                     {(Objective)options->objective, .interval_seconds = options->interval_ms / 1e3,
                      .deadline_seconds = options->deadline_ms / 1e3,
                      .device_memory = options->device_memory, .data_budget = options->data_budget},
                     options->keep_input_local,
                     options->priority ? options->priority : 1,
                     options->drop_after_ms / 1e3,
                     (double)options->expected_requests,
                     .manifest_lock = PTHREAD_MUTEX_INITIALIZER,
                     .device_threads = threads};
    if (!options->device_memory && library_of(model))
        terms->goal.device_memory = memory_for_fetched(&model->graph);
    if ((unsigned)options->objective > CLEAVE_LEAST_ENERGY ||
        !(options->deadline_ms >= 0 && options->interval_ms >= 0 && options->priority >= 0 &&
          options->drop_after_ms >= 0))
        return FAIL(error, CLEAVE_ERROR_USAGE,
                    "the objective is unknown, or an amount is negative");
    if (!read_power(&terms->goal.power, options, error) ||
        !profile_open(&terms->device, options->profile, error) ||
        (options->edge_profile && !profile_open(&terms->edge, options->edge_profile, error)))
        return false;
    terms->edge_threads = terms->edge.cores;
    return !options->calibration || read_calibration(terms, options->calibration, error);
}

void terms_free(Terms *terms) {
    pool_free(&terms->calibration.pool);
    manifest_free(&terms->manifest);
    profile_free(&terms->device);
    profile_free(&terms->edge);
}

const Manifest *terms_manifest(Terms *terms, Workers *workers, Error *error) {
    pthread_mutex_lock(&terms->manifest_lock);
    bool ok = *terms->manifest.digest.text ||
              manifest_create(&terms->manifest, terms->model, workers, error);
    if (!ok)
        manifest_free(&terms->manifest);
    pthread_mutex_unlock(&terms->manifest_lock);
    return ok ? &terms->manifest : nullptr;
}
