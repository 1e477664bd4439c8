/* Regressors on awkward data, and as JSON. test_regressors.py checks their accuracy. */
#include "unit.h"

#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/sizes.h"
#include "predict/regressor.h"

enum { COUNT = 40, WIDTH = 4 };

static Error error;
static double features[COUNT][WIDTH], targets[COUNT];
static const Dataset DATA = {COUNT, WIDTH, &features[0][0], targets};

/* Two columns in extreme units, a copy of one, and a constant. */
static int make_data(void **) {
    Random random = {};
    for (size_t i = 0; i < COUNT; i++) {
        double a = random_fraction(&random), b = random_fraction(&random);
        memcpy(features[i], (double[]){a * 1e200, b * 1e-200, -3 * a, 0.1}, sizeof features[i]);
        targets[i] = 100 + a + b;
    }
    return 0;
}

static Regressor *fitted(Family family, const Dataset *data) {
    Regressor *regressor = regressor_fit(family, data, &error);
    assert_non_null(regressor);
    return regressor;
}

static json_t *fitted_json(Family family) {
    Regressor *regressor = fitted(family, &DATA);
    json_t *json = regressor_json(regressor);
    regressor_free(regressor);
    return json;
}

static void units_and_redundant_columns_do_no_harm(void **) {
    for (Family family = 0; family < FAMILY_COUNT; family++) {
        Regressor *regressor = fitted(family, &DATA);
        double miss = 0;
        for (size_t i = 0; i < COUNT; i++)
            miss += fabs(regressor_predict(regressor, features[i]) - targets[i]) / COUNT;
        assert_true(miss < 0.1); /* the mean would miss by a third */
        regressor_free(regressor);
    }
}

static void one_sample_or_its_duplicates_give_a_constant(void **) {
    const double same[3 * WIDTH] = {}, answers[] = {1, 2, 3};
    for (Family family = 0; family < FAMILY_COUNT; family++) {
        Regressor *of_one = fitted(family, &(Dataset){1, WIDTH, same, answers});
        Regressor *of_three = fitted(family, &(Dataset){3, WIDTH, same, answers});
        assert_true(regressor_predict(of_one, features[0]) == 1);
        assert_true(fabs(regressor_predict(of_three, features[0]) - 2) < 1.001);
        regressor_free(of_one);
        regressor_free(of_three);
    }
}

static void unusable_data_is_refused(void **) {
    const double fine[MAX_FEATURES + 1] = {};
    const Dataset unusable[] = {{0, 1, fine, fine},
                                {1, 0, fine, fine},
                                {1, MAX_FEATURES + 1, fine, fine},
                                {2, 1, (double[]){0, NAN}, fine},
                                {2, 1, fine, (double[]){0, INFINITY}}};
    for (size_t i = 0; i < COUNT_OF(unusable); i++)
        assert_null(regressor_fit(FAMILY_LR, &unusable[i], &error));
}

static void cross_validation_hides_each_fold_from_itself(void **) {
    const Dataset data = {3, 1, (double[]){0, 0, 0}, (double[]){1, 3, 8}};
    double predictions[3];
    const unsigned folds[] = {0, 0, 2}, one_fold[] = {0, 0, 0};
    assert_true(regressor_cross_validate(predictions, FAMILY_LR, &data, folds, 3, &error));
    assert_true(predictions[0] == 8 && predictions[1] == 8 && predictions[2] == 2);
    assert_false(regressor_cross_validate(predictions, FAMILY_LR, &data, folds, 2, &error));
    assert_false(regressor_cross_validate(predictions, FAMILY_LR, &data, one_fold, 3, &error));
}

static void a_stored_regressor_predicts_exactly_as_a_fresh_fit(void **) {
    for (Family family = 0; family < FAMILY_COUNT; family++) {
        json_t *json = fitted_json(family);
        char *text = json_dumps(json, JSON_COMPACT);
        json_t *parsed = json_loads(text, 0, nullptr);
        Regressor *stored = regressor_from_json(parsed, WIDTH, &error);
        Regressor *fresh = fitted(family, &DATA);
        assert_non_null(stored);
        assert_int_equal(regressor_family(stored), family);
        for (size_t i = 0; i < COUNT; i++)
            assert_true(regressor_predict(stored, features[i]) ==
                        regressor_predict(fresh, features[i]));
        assert_null(regressor_from_json(parsed, WIDTH + 1, &error));
        regressor_free(stored);
        regressor_free(fresh);
        json_decref(parsed);
        json_decref(json);
        free(text);
    }
}

/* Takes `value`, and removes the key if that is null. */
static void assert_refused_with(json_t *json, const char *key, json_t *value) {
    json_t *damaged = json_copy(json);
    if (value)
        json_object_set_new(damaged, key, value);
    else
        json_object_del(damaged, key);
    error.status = CLEAVE_OK;
    assert_null(regressor_from_json(damaged, WIDTH, &error));
    assert_int_equal(error.status, CLEAVE_ERROR_INVALID);
    json_decref(damaged);
}

static void assert_refused_with_item(json_t *json, const char *key, size_t index, json_t *item) {
    json_t *array = json_copy(json_object_get(json, key));
    assert_int_equal(
        item ? json_array_set_new(array, index, item) : json_array_remove(array, index), 0);
    assert_refused_with(json, key, array);
}

static void wrong_types_and_lengths_are_refused(void **) {
    assert_null(regressor_from_json(nullptr, WIDTH, &error));
    for (Family family = 0; family < FAMILY_COUNT; family++) {
        json_t *json = fitted_json(family), *value;
        const char *key;
        json_object_foreach(json, key, value) {
            assert_refused_with(json, key, nullptr);
            assert_refused_with(json, key, json_string("text"));
            assert_refused_with(json, key, json_array());
            if (!json_is_array(value))
                continue;
            assert_refused_with_item(json, key, 0, nullptr);
            assert_refused_with_item(json, key, 0, json_real(0.5));
        }
        assert_refused_with_item(json, "scales", 0, json_pack("[ff]", 0.0, -1.0));
        json_decref(json);
    }
}

static void trees_that_lead_astray_are_refused(void **) {
    json_t *json = fitted_json(FAMILY_ADABOOST);
    json_int_t nodes = (json_int_t)json_array_size(json_object_get(json, "skips"));
    assert_refused_with_item(json, "roots", 0, json_integer(nodes));
    assert_refused_with_item(json, "roots", 0, json_integer(-1));
    assert_refused_with_item(json, "features", 0, json_integer(WIDTH));
    assert_refused_with_item(json, "skips", 0, json_integer(nodes));
    assert_refused_with_item(json, "skips", (size_t)nodes - 1, json_integer(1));
    assert_refused_with_item(json, "skips", 1, json_integer(-1)); /* back to the root */
    json_decref(json);

    json = fitted_json(FAMILY_GBRT); /* too many trees to take a median of */
    assert_refused_with(json, "family", json_string("AdaBoost"));
    json_decref(json);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(units_and_redundant_columns_do_no_harm),
        cmocka_unit_test(one_sample_or_its_duplicates_give_a_constant),
        cmocka_unit_test(unusable_data_is_refused),
        cmocka_unit_test(cross_validation_hides_each_fold_from_itself),
        cmocka_unit_test(a_stored_regressor_predicts_exactly_as_a_fresh_fit),
        cmocka_unit_test(wrong_types_and_lengths_are_refused),
        cmocka_unit_test(trees_that_lead_astray_are_refused),
    };
    return cmocka_run_group_tests(tests, make_data, nullptr);
}
