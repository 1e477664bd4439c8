/* The calibration file. */
#include "base/sizes.h"
#include "base/text.h"
#include "plan/calibration.h"
#include "unit.h"

static char *sample(void) {
    Allowance allowance = {"relu_9", "6bit", 1234.5, 0.0078125, 0.75};
    char *text = calibration_json(&(Calibration){.model = "abc", 0.25, 250, true, &allowance, 1});
    assert_non_null(text);
    return text;
}

static bool parses(const char *text, size_t size) {
    Calibration calibration = {};
    Error error;
    bool ok = calibration_parse(&calibration, (Span){text, size}, &error);
    pool_free(&calibration.pool);
    return ok;
}

static void it_reads_what_it_wrote(void **) {
    char *text = sample();
    Calibration read = {};
    Error error;
    assert_true(calibration_parse(&read, (Span){text, strlen(text)}, &error));
    free(text);
    assert_string_equal(read.model, "abc");
    assert_true(read.tolerance == 0.25 && read.input_count == 250 && read.had_labels);
    assert_int_equal(read.count, 1);
    const Allowance *a = read.allowances;
    assert_string_equal(a->tensor, "relu_9");
    assert_string_equal(a->codec, "6bit");
    assert_true(a->bytes == 1234.5 && a->loss == 0.0078125 && a->agreement == 0.75);
    pool_free(&read.pool);
}

static void it_refuses_damage(void **) {
    static const char *const EDITS[][2] = {{"\"version\": 1", "\"version\": 2"},
                                           {"1234.5", "-234.5"},
                                           {"0.75", "1.75"},
                                           {"0.0078125", "0.5078125"},
                                           {"250", "-25"},
                                           {"codec", "Codec"},
                                           {"\"abc\"", "12345"},
                                           {"0.25", "2.25"}};
    for (size_t i = 0; i < COUNT_OF(EDITS); i++) {
        char *text = sample();
        assert_false(parses(text, i * strlen(text) / COUNT_OF(EDITS)));
        char *at = strstr(text, EDITS[i][0]);
        for (const char *edit = EDITS[i][1]; *edit; edit++)
            *at++ = *edit;
        assert_false(parses(text, strlen(text)));
        free(text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_reads_what_it_wrote),
                                       cmocka_unit_test(it_refuses_damage)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
