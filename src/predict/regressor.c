/* What the families share: standardising, storing as JSON, and cross-validation. */
#include <stdlib.h>

#include "base/text.h"
#include "predict/regress_fit.h"

static const struct {
    const char *name;
    Fitter *fit;
    const Form *form;
} FAMILIES[FAMILY_COUNT] = {
    [FAMILY_LR] = {"LR", fit_lr, &form_linear},
    [FAMILY_RANSAC] = {"RANSAC", fit_ransac, &form_linear},
    [FAMILY_KRR] = {"KRR", fit_krr, &form_kernel},
    [FAMILY_KNN] = {"KNN", fit_knn, &form_neighbours},
    [FAMILY_DT] = {"DT", fit_dt, &form_tree_sum},
    [FAMILY_SVM] = {"SVM", fit_svm, &form_kernel},
    [FAMILY_RF] = {"RF", fit_rf, &form_tree_sum},
    [FAMILY_ADABOOST] = {"AdaBoost", fit_adaboost, &form_tree_median},
    [FAMILY_GBRT] = {"GBRT", fit_gbrt, &form_tree_sum},
    [FAMILY_ANN] = {"ANN", fit_ann, &form_network},
};

/* The deviation of a constant column is 0, and whatever it holds later is ignored. */
typedef struct {
    double mean, deviation;
} Scale;

struct Regressor {
    Family family;
    Scale scales[MAX_FEATURES + 1]; /* the target's follows the features' */
    Fit fit;
};

const char *family_name(Family family) { return FAMILIES[family].name; }

Family regressor_family(const Regressor *regressor) { return regressor->family; }

static const Form *form_of(const Regressor *regressor) { return FAMILIES[regressor->family].form; }

static size_t list_count(const Form *form) {
    size_t count = 0;
    while (count < MAX_LISTS && form->lists[count].name)
        count++;
    return count;
}

static bool check_width(size_t width, Error *error) {
    return (width >= 1 && width <= MAX_FEATURES) ||
           INVALID(error, "a regressor takes 1 to %d features, not %zu", MAX_FEATURES, width);
}

static Regressor *create(size_t width, Error *error) {
    if (!check_width(width, error))
        return nullptr;
    Regressor *regressor = calloc(1, sizeof *regressor);
    if (regressor)
        regressor->fit.width = width;
    else
        (void)OUT_OF_MEMORY(error);
    return regressor;
}

void regressor_free(Regressor *regressor) {
    for (size_t list = 0; regressor && list < MAX_LISTS; list++)
        buffer_free(&regressor->fit.lists[list]);
    free(regressor);
}

static Regressor *kept_if(bool ok, Regressor *regressor) {
    if (ok)
        return regressor;
    regressor_free(regressor);
    return nullptr;
}

static Scale measure_scale(const double *column, size_t count, size_t stride) {
    Scale scale = {};
    for (size_t i = 0; i < count; i++)
        scale.mean += (column[i * stride] - scale.mean) / (double)(i + 1);
    for (size_t i = 0; i < count; i++) /* hypot, as squares may overflow or vanish */
        scale.deviation = hypot(scale.deviation, column[i * stride] - scale.mean);
    scale.deviation /= sqrt((double)count);
    bool varies_only_by_rounding = scale.deviation < 1e-12 * fabs(scale.mean);
    return (Scale){scale.mean, varies_only_by_rounding ? 0 : scale.deviation};
}

static double standardised(double value, Scale scale) {
    return scale.deviation > 0 ? (value - scale.mean) / scale.deviation : 0;
}

static bool standardise_column(double *result, Scale *scale, const double *column, size_t count,
                               size_t stride, Error *error) {
    *scale = measure_scale(column, count, stride);
    for (size_t i = 0; i < count; i++)
        result[i * stride] = standardised(column[i * stride], *scale);
    return isfinite(scale->deviation) || INVALID(error, "a sample is not finite, or is too large");
}

static bool fit_standardised(Regressor *regressor, const Dataset *data, Pool *pool, Error *error) {
    size_t count = data->count, width = data->width;
    if (count == 0)
        return INVALID(error, "a regressor needs at least one sample");
    double *features = pool_array(pool, count, width * sizeof(double), error);
    double *targets = POOL_NEW(pool, double, count, error);
    Scale *scales = regressor->scales;
    bool ok = features && targets &&
              standardise_column(targets, &scales[width], data->targets, count, 1, error);
    for (size_t f = 0; ok && f < width; f++)
        ok = standardise_column(features + f, &scales[f], data->features + f, count, width, error);
    Dataset standard = {count, width, features, targets};
    return ok && FAMILIES[regressor->family].fit(&regressor->fit, &standard, pool, error);
}

/* So that a regressor predicts the same before and after it is stored. */
static void round_as_stored(Fit *fit, const Form *form) {
    for (size_t list = 0; list < list_count(form); list++) {
        double *numbers = fit_list(fit, list), resolution = form->lists[list].resolution;
        for (size_t i = 0; i < fit_length(fit, list); i++)
            numbers[i] = (double)llround(numbers[i] * resolution) / resolution;
    }
}

Regressor *regressor_fit(Family family, const Dataset *data, Error *error) {
    Regressor *regressor = create(data->width, error);
    if (!regressor)
        return nullptr;
    regressor->family = family;
    Pool pool = {};
    bool ok = fit_standardised(regressor, data, &pool, error) ||
              FAIL_IN(error, "fitting %s", family_name(family));
    pool_free(&pool);
    if (ok)
        round_as_stored(&regressor->fit, form_of(regressor));
    return kept_if(ok, regressor);
}

double regressor_predict(const Regressor *regressor, const double *features) {
    double standard[MAX_FEATURES];
    size_t width = regressor->fit.width;
    for (size_t f = 0; f < width; f++)
        standard[f] = standardised(features[f], regressor->scales[f]);
    Scale target = regressor->scales[width];
    return target.mean + target.deviation * form_of(regressor)->predict(&regressor->fit, standard);
}

/* The array with the item, or null if either is. It takes both. */
static json_t *appended(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return nullptr;
}

json_t *regressor_json(const Regressor *regressor) {
    const Fit *fit = &regressor->fit;
    const Form *form = form_of(regressor);
    json_t *scales = json_array();
    for (const Scale *scale = regressor->scales; scale <= regressor->scales + fit->width; scale++)
        scales = appended(scales, json_pack("[ff]", scale->mean, scale->deviation));
    json_t *json =
        json_pack("{ss, so}", "family", family_name(regressor->family), "scales", scales);
    for (size_t list = 0; json && list < list_count(form); list++) {
        json_t *array = json_array();
        double resolution = form->lists[list].resolution;
        for (size_t i = 0; i < fit_length(fit, list); i++)
            array = appended(array, json_integer(llround(fit_list(fit, list)[i] * resolution)));
        if (json_object_set_new(json, form->lists[list].name, array) != 0) {
            json_decref(json);
            return nullptr;
        }
    }
    return json;
}

static bool read_family(Family *family, const json_t *json, Error *error) {
    const char *name = json_string_value(json);
    for (*family = 0; name && *family < FAMILY_COUNT; ++*family)
        if (text_equal(name, family_name(*family)))
            return true;
    return INVALID(error, "'family' must name a family of regressors");
}

static bool read_scales(Scale *scales, size_t count, const json_t *array, Error *error) {
    bool ok = json_array_size(array) == count;
    for (size_t i = 0; ok && i < count; i++)
        ok = json_unpack(json_array_get(array, i), "[FF!]", &scales[i].mean,
                         &scales[i].deviation) == 0 &&
             scales[i].deviation >= 0;
    return ok || INVALID(error, "'scales' must be %zu pairs of a mean and a deviation", count);
}

static bool read_list(Fit *fit, const Form *form, size_t list, const json_t *json, Error *error) {
    const char *name = form->lists[list].name;
    const json_t *array = json_object_get(json, name);
    if (!buffer_resize(&fit->lists[list], json_array_size(array) * sizeof(double), error))
        return false;
    bool ok = json_is_array(array);
    for (size_t i = 0; ok && i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        ok = json_is_integer(item);
        fit_list(fit, list)[i] = (double)json_integer_value(item) / form->lists[list].resolution;
    }
    return ok || INVALID(error, "'%s' must be a list of whole numbers", name);
}

static bool read_regressor(Regressor *regressor, const json_t *json, Error *error) {
    Fit *fit = &regressor->fit;
    if (!read_family(&regressor->family, json_object_get(json, "family"), error) ||
        !read_scales(regressor->scales, fit->width + 1, json_object_get(json, "scales"), error))
        return false;
    const Form *form = form_of(regressor);
    for (size_t list = 0; list < list_count(form); list++)
        if (!read_list(fit, form, list, json, error))
            return false;
    return form->check(fit, error);
}

Regressor *regressor_from_json(const json_t *json, size_t width, Error *error) {
    Regressor *regressor = create(width, error);
    return kept_if(regressor && read_regressor(regressor, json, error), regressor);
}

/* `features` and `targets` have room for the whole dataset. */
static bool predict_fold(double *predictions, Family family, const Dataset *data,
                         const unsigned *fold_of, unsigned fold, double *features, double *targets,
                         Error *error) {
    Dataset others = {0, data->width, features, targets};
    for (size_t i = 0; i < data->count; i++) {
        if (fold_of[i] == fold)
            continue;
        memcpy(features + others.count * data->width, dataset_row(data, i),
               data->width * sizeof(double));
        targets[others.count++] = data->targets[i];
    }
    if (others.count == data->count)
        return true;
    Regressor *regressor = regressor_fit(family, &others, error);
    if (!regressor)
        return FAIL_IN(error, "without fold %u", fold);
    for (size_t i = 0; i < data->count; i++)
        if (fold_of[i] == fold)
            predictions[i] = regressor_predict(regressor, dataset_row(data, i));
    regressor_free(regressor);
    return true;
}

bool regressor_cross_validate(double *predictions, Family family, const Dataset *data,
                              const unsigned *fold_of, unsigned fold_count, Error *error) {
    for (size_t i = 0; i < data->count; i++)
        if (fold_of[i] >= fold_count)
            return INVALID(error, "sample %zu is in fold %u of only %u", i, fold_of[i], fold_count);
    Pool pool = {};
    double *features = pool_array(&pool, data->count, data->width * sizeof(double), error);
    double *targets = POOL_NEW(&pool, double, data->count, error);
    bool ok = features && targets;
    for (unsigned fold = 0; ok && fold < fold_count; fold++)
        ok = predict_fold(predictions, family, data, fold_of, fold, features, targets, error);
    pool_free(&pool);
    return ok;
}
