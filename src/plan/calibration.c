#include "plan/calibration.h"

#include <jansson.h>

enum { VERSION = 1 };

static bool is_share(double number) { return number >= 0 && number <= 1; }

static bool read_allowance(Allowance *allowance, json_t *json, Calibration *calibration,
                           Error *error) {
    json_error_t problem;
    const char *tensor, *codec;
    if (json_unpack_ex(json, &problem, 0, "{ss, ss, sF, sF, sF}", "tensor", &tensor, "codec",
                       &codec, "bytes", &allowance->bytes, "loss", &allowance->loss, "agreement",
                       &allowance->agreement) != 0)
        return INVALID(error, "%s", problem.text);
    if (allowance->bytes < 0 || !is_share(allowance->loss) || !is_share(allowance->agreement))
        return INVALID(error, "its bytes, loss or agreement is out of range");
    if (allowance->loss > calibration->tolerance)
        return INVALID(error, "its loss is past the tolerance");
    return (allowance->tensor = pool_text(&calibration->pool, tensor, error)) &&
           (allowance->codec = pool_text(&calibration->pool, codec, error));
}

static bool read_calibration(Calibration *calibration, json_t *json, Error *error) {
    json_t *version = json_object_get(json, "version"), *list;
    if (!json_is_integer(version))
        return INVALID(error, "not a calibration: it has no version");
    if (json_integer_value(version) != VERSION)
        return UNSUPPORTED(error, "the calibration has version %lld, not %d: calibrate again",
                           (long long)json_integer_value(version), VERSION);
    json_error_t problem;
    const char *model;
    json_int_t inputs;
    int had_labels;
    if (json_unpack_ex(json, &problem, 0, "{ss, sF, sI, sb, so}", "model", &model, "tolerance",
                       &calibration->tolerance, "inputs", &inputs, "had_labels", &had_labels,
                       "allowances", &list) != 0)
        return INVALID(error, "not a calibration: %s", problem.text);
    if (!is_share(calibration->tolerance) || inputs < 0 || !json_is_array(list))
        return INVALID(error, "not a calibration: its tolerance, inputs or allowances are wrong");
    calibration->input_count = (size_t)inputs;
    calibration->had_labels = had_labels;
    calibration->model = pool_text(&calibration->pool, model, error);
    calibration->allowances = POOL_NEW(&calibration->pool, Allowance, json_array_size(list), error);
    if (!calibration->model || !calibration->allowances)
        return false;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!read_allowance(&calibration->allowances[i], json_array_get(list, i), calibration,
                            error))
            return FAIL_IN(error, "allowance %zu", i + 1);
    calibration->count = json_array_size(list);
    return true;
}

bool calibration_parse(Calibration *calibration, Span json, Error *error) {
    json_error_t problem;
    json_t *root =
        json_loadb(json.size ? json.data : "", json.size, JSON_REJECT_DUPLICATES, &problem);
    bool ok = root ? read_calibration(calibration, root, error)
                   : INVALID(error, "not a calibration: line %d: %s", problem.line, problem.text);
    json_decref(root);
    return ok;
}

char *calibration_json(const Calibration *calibration) {
    json_t *list = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < calibration->count; i++) {
        const Allowance *a = &calibration->allowances[i];
        ok = json_array_append_new(list, json_pack("{ss, ss, sf, sf, sf}", "tensor", a->tensor,
                                                   "codec", a->codec, "bytes", a->bytes, "loss",
                                                   a->loss, "agreement", a->agreement)) == 0;
    }
    json_t *root = json_pack("{si, ss, sf, sI, sb, so}", "version", VERSION, "model",
                             calibration->model, "tolerance", calibration->tolerance, "inputs",
                             (json_int_t)calibration->input_count, "had_labels",
                             calibration->had_labels, "allowances", list);
    char *text = ok && root ? json_dumps(root, JSON_INDENT(2) | JSON_REAL_PRECISION(9)) : nullptr;
    json_decref(root);
    return text;
}
