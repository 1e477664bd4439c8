#include "predict/profile.h"

#include "base/clock.h"
#include "base/cpu_budget.h"
#include "base/user_folder.h"
#include "ops/dense_product.h"

enum { PROFILE_VERSION = 1, MAX_PROFILE_BYTES = 256 << 20 };

/* The best of many short products, so that neither a quota nor other work slows it. */
static double measure_hertz(const Kernels *kernels, float *memory, size_t rows, size_t depth) {
    GemmJob job = gemm_job_for_matrix(memory, depth);
    job.rows.end = rows;
    job.columns = job.output_stride = kernels->gemm_columns;
    job.panel = memory + rows * depth;
    job.output = memory + (rows + job.columns) * depth;
    job.clamp = NO_CLAMP;
    double least = INFINITY;
    for (int i = 0; i < 100; i++) {
        double start = clock_seconds();
        kernels->gemm(&job);
        least = fmin(least, clock_seconds() - start);
    }
    Machine machine = machine_describe(kernels, nullptr);
    DenseProduct product = dense_product_plan(&machine, rows, depth, job.columns, 1);
    return dense_product_cost(&machine, &product) / fmax(least, 1e-9);
}

bool profile_this_machine(Profile *profile, Error *error) {
    enum { ROWS = 96, DEPTH = 96 };
    const Kernels *kernels = kernels_select(error);
    Pool pool = {};
    size_t floats = kernels ? (ROWS + 2 * kernels->gemm_columns) * DEPTH : 0;
    float *memory = kernels ? pool_aligned(&pool, floats, sizeof(float), error) : nullptr;
    if (memory) {
        Machine machine = machine_describe(kernels, nullptr);
        *profile = (Profile){
            "",
            *kernels,
            (size_t)cpu_budget(),
            machine.l1_bytes,
            machine.l2_bytes,
            measure_hertz(kernels, memset(memory, 0, floats * sizeof(float)), ROWS, DEPTH)};
        text_append(profile->isa, sizeof profile->isa, "%s", kernels->name);
    }
    pool_free(&pool);
    return memory != nullptr;
}

void profile_free(Profile *profile) {
    for (size_t i = 0; i < profile->predictor_count; i++)
        regressor_free(profile->predictors[i].regressor);
    free(profile->predictors);
    *profile = (Profile){};
}

json_t *profile_machine_json(const Profile *profile) {
    const Kernels *tiles = &profile->tiles;
    return json_pack("{ss, s[iiii], si, si, si, sf}", "isa", profile->isa, "tiles",
                     (int)tiles->lanes, (int)tiles->gemm_rows, (int)tiles->gemm_columns,
                     (int)tiles->sparse_vectors, "cores", (int)profile->cores, "l1_bytes",
                     (int)profile->l1_bytes, "l2_bytes", (int)profile->l2_bytes, "hertz",
                     profile->hertz);
}

bool profile_read_machine(Profile *profile, json_t *json, Error *error) {
    enum { MOST_TILE_SIDE = 64 };
    const char *isa;
    int sizes[7];
    bool ok = json_unpack(json, "{ss, s[iiii], si, si, si, sF}", "isa", &isa, "tiles", &sizes[0],
                          &sizes[1], &sizes[2], &sizes[3], "cores", &sizes[4], "l1_bytes",
                          &sizes[5], "l2_bytes", &sizes[6], "hertz", &profile->hertz) == 0 &&
              profile->hertz >= 1 && profile->hertz < 1e12;
    for (size_t i = 0; ok && i < COUNT_OF(sizes); i++)
        ok = i < 5 ? sizes[i] >= 1 && sizes[i] <= 4096 : sizes[i] >= 4096;
    if (!ok || sizes[0] > MOST_TILE_SIDE || sizes[3] > MOST_TILE_SIDE)
        return INVALID(error, "it does not describe a machine");
    snprintf(profile->isa, sizeof profile->isa, "%s", isa);
    text_make_printable(profile->isa);
    profile->tiles =
        (Kernels){nullptr, (size_t)sizes[0], (size_t)sizes[1], (size_t)sizes[2], (size_t)sizes[3]};
    profile->cores = MIN((size_t)sizes[4], MAX_THREADS);
    profile->l1_bytes = (size_t)sizes[5];
    profile->l2_bytes = (size_t)sizes[6];
    return true;
}

ShortText profile_identity(const Profile *profile) {
    ShortText identity = {""};
    text_append(identity.text, sizeof identity.text, "%s/%zuK/%zuK", profile->isa,
                profile->l1_bytes >> 10, profile->l2_bytes >> 10);
    return identity;
}

Machine profile_machine(const Profile *profile, size_t threads) {
    return (Machine){&profile->tiles, threads, profile->l1_bytes, profile->l2_bytes};
}

double profile_predict(const Profile *profile, const Description *description) {
    for (size_t i = 0; i < profile->predictor_count; i++) {
        const Predictor *predictor = &profile->predictors[i];
        if (!text_equal(predictor->type, description->type))
            continue;
        double features[FEATURE_COUNT];
        for (size_t k = 0; k < FEATURE_COUNT; k++)
            features[k] = predictor_clamp(predictor, k, description->features[k]);
        return description->seconds *
               exp(predictor_clamp(predictor, FEATURE_COUNT,
                                   regressor_predict(predictor->regressor, features)));
    }
    return description->seconds;
}

static json_t *predictor_json(const Predictor *predictor) {
    json_t *scores = json_object(), *ranges = json_array();
    for (size_t k = 0; k <= FEATURE_COUNT; k++)
        json_array_append_new(ranges, json_pack("[ff]", predictor->least[k], predictor->most[k]));
    for (Family family = 0; family < FAMILY_COUNT; family++)
        json_object_set_new(scores, family_name(family),
                            json_pack("{sf, sf}", "mae_ms",
                                      1e3 * predictor->scores[family].mean_error, "mape",
                                      predictor->scores[family].mean_relative_error));
    return json_pack("{ss, sI, so, so, so}", "type", predictor->type, "samples",
                     (json_int_t)predictor->sample_count, "scores", scores, "ranges", ranges,
                     "regressor", regressor_json(predictor->regressor));
}

bool profile_write(const Profile *profile, const char *path, Error *error) {
    json_t *predictors = json_array();
    bool ok = true;
    for (size_t i = 0; i < profile->predictor_count; i++)
        ok &= json_array_append_new(predictors, predictor_json(&profile->predictors[i])) == 0;
    json_t *root = json_pack("{si, so, so}", "version", PROFILE_VERSION, "machine",
                             profile_machine_json(profile), "predictors", predictors);
    char *text = ok ? json_dumps(root, JSON_COMPACT) : nullptr;
    json_decref(root);
    ok = text ? file_write(path, text, strlen(text), error) : OUT_OF_MEMORY(error);
    free(text);
    return ok;
}

static bool read_predictor(Predictor *predictor, json_t *json, Error *error) {
    const char *type;
    json_t *regressor, *ranges;
    bool ok = json_unpack(json, "{ss, so, so}", "type", &type, "ranges", &ranges, "regressor",
                          &regressor) == 0;
    for (size_t k = 0; ok && k <= FEATURE_COUNT; k++)
        ok = json_unpack(json_array_get(ranges, k), "[FF]", &predictor->least[k],
                         &predictor->most[k]) == 0;
    if (!ok || fabs(predictor->least[FEATURE_COUNT]) + fabs(predictor->most[FEATURE_COUNT]) > 100)
        return INVALID(error, "a predictor is damaged");
    snprintf(predictor->type, sizeof predictor->type, "%s", type);
    predictor->regressor = regressor_from_json(regressor, FEATURE_COUNT, error);
    return predictor->regressor != nullptr;
}

static bool read_profile(Profile *profile, json_t *root, Error *error) {
    json_t *version = json_object_get(root, "version"),
           *predictors = json_object_get(root, "predictors");
    if (!json_is_integer(version) || !json_is_array(predictors))
        return INVALID(error, "not a profile from `cleave profile`, or a truncated one");
    if (json_integer_value(version) != PROFILE_VERSION)
        return UNSUPPORTED(error, "this Cleave reads only profiles of version %d", PROFILE_VERSION);
    if (!profile_read_machine(profile, json_object_get(root, "machine"), error))
        return false;
    if (!(profile->predictors = calloc(json_array_size(predictors) + 1, sizeof(Predictor))))
        return OUT_OF_MEMORY(error);
    for (; profile->predictor_count < json_array_size(predictors); profile->predictor_count++)
        if (!read_predictor(&profile->predictors[profile->predictor_count],
                            json_array_get(predictors, profile->predictor_count), error))
            return false;
    return true;
}

static bool profile_read(Profile *profile, const char *path, Error *error) {
    Buffer file = {};
    bool ok = file_read(path, MAX_PROFILE_BYTES, &file, error);
    json_t *root = ok ? json_loadb((const char *)file.data, file.size, 0, nullptr) : nullptr;
    ok = ok && (read_profile(profile, root, error) || FAIL_IN(error, "%s", path));
    json_decref(root);
    buffer_free(&file);
    return ok;
}

bool profile_default_path(Path *path, Error *error) {
    Path folder;
    return user_cache_folder(&folder, "profiles", error) &&
           path_format(path, error, "%s/profile.json", folder.text);
}

/* The user's last profile is only a cache, so nothing that is wrong with it is an error. */
bool profile_open(Profile *profile, const char *path, Error *error) {
    if (path)
        return profile_read(profile, path, error);
    if (!profile_this_machine(profile, error))
        return false;
    Path standard;
    Profile last = {};
    Error ignored;
    if (profile_default_path(&standard, &ignored) && profile_read(&last, standard.text, &ignored) &&
        text_equal(profile_identity(&last).text, profile_identity(profile).text))
        *profile = last;
    else
        profile_free(&last);
    return true;
}
