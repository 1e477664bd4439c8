/* KRR and SVM: both predict a weighted sum of Gaussian bumps around samples. */
#include <libsvm/svm.h>
#include <pthread.h>

#include "predict/regress_fit.h"
#include "predict/regress_solve.h"

enum { CENTRES, WEIGHTS, INTERCEPT, GAMMA };

/* Gamma is this over the number of features, as squared distances grow with that. */
static const double SHARPNESS = 0.5;
static const double KRR_RIDGE = 0.1;
static const double SVM_COST = 3, SVM_TUBE = 0.1, SVM_TOLERANCE = 0.01, SVM_CACHE_MB = 32;

static double gamma_for(const Dataset *data) { return SHARPNESS / (double)data->width; }

static double bump(const double *centre, const double *features, size_t width, double gamma) {
    return exp(-gamma * squared_distance(centre, features, width));
}

static bool append_constants(Fit *fit, double intercept, double gamma, Error *error) {
    return fit_append(fit, INTERCEPT, &intercept, 1, error) &&
           fit_append(fit, GAMMA, &gamma, 1, error);
}

bool fit_krr(Fit *fit, const Dataset *data, Pool *scratch, Error *error) {
    size_t count = data->count;
    double gamma = gamma_for(data);
    double *bumps = POOL_NEW(scratch, double, multiply_sizes(count, count), error);
    if (!bumps || !fit_append(fit, CENTRES, data->features, count * data->width, error) ||
        !fit_append(fit, WEIGHTS, data->targets, count, error))
        return false;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j <= i; j++)
            bumps[i * count + j] =
                bump(dataset_row(data, i), dataset_row(data, j), data->width, gamma);
    solve_with_ridge(bumps, fit_list(fit, WEIGHTS), count, KRR_RIDGE);
    return append_constants(fit, 0, gamma, error);
}

static void discard_text(const char *) {}
static void silence_libsvm(void) { svm_set_print_string_function(discard_text); }

/* libsvm's rows number their features from 1, and end with an index of -1. */
static struct svm_node **libsvm_rows(const Dataset *data, Pool *pool, Error *error) {
    struct svm_node **rows = POOL_NEW(pool, struct svm_node *, data->count, error);
    struct svm_node *node = POOL_NEW(pool, struct svm_node, data->count * (data->width + 1), error);
    if (!rows || !node)
        return nullptr;
    for (size_t i = 0; i < data->count; i++) {
        rows[i] = node;
        for (size_t f = 0; f < data->width; f++)
            *node++ = (struct svm_node){(int)f + 1, dataset_row(data, i)[f]};
        node++->index = -1;
    }
    return rows;
}

bool fit_svm(Fit *fit, const Dataset *data, Pool *scratch, Error *error) {
    static pthread_once_t silenced = PTHREAD_ONCE_INIT;
    pthread_once(&silenced, silence_libsvm);
    struct svm_problem problem = {(int)data->count, (double *)data->targets,
                                  libsvm_rows(data, scratch, error)};
    if (!problem.x)
        return false;
    struct svm_parameter settings = {.svm_type = EPSILON_SVR,
                                     .kernel_type = RBF,
                                     .gamma = gamma_for(data),
                                     .cache_size = SVM_CACHE_MB,
                                     .eps = SVM_TOLERANCE,
                                     .C = SVM_COST,
                                     .p = SVM_TUBE,
                                     .shrinking = 1};
    struct svm_model *model = svm_train(&problem, &settings);
    bool ok = append_constants(fit, -model->rho[0], settings.gamma, error) &&
              fit_append(fit, WEIGHTS, model->sv_coef[0], (size_t)model->l, error);
    for (int i = 0; ok && i < model->l; i++)
        ok = fit_append(fit, CENTRES, dataset_row(data, (size_t)model->sv_indices[i] - 1),
                        data->width, error);
    svm_free_and_destroy_model(&model);
    return ok;
}

static bool check_kernel(const Fit *fit, Error *error) {
    size_t coordinates = multiply_sizes(fit_length(fit, WEIGHTS), fit->width);
    return fit_expect_length(fit, &form_kernel, CENTRES, coordinates, error) &&
           fit_expect_length(fit, &form_kernel, INTERCEPT, 1, error) &&
           fit_expect_length(fit, &form_kernel, GAMMA, 1, error) &&
           (*fit_list(fit, GAMMA) > 0 || INVALID(error, "'gamma' must be above zero"));
}

static double predict_kernel(const Fit *fit, const double *features) {
    const double *centres = fit_list(fit, CENTRES), *weights = fit_list(fit, WEIGHTS);
    double sum = *fit_list(fit, INTERCEPT), gamma = *fit_list(fit, GAMMA);
    for (size_t i = 0; i < fit_length(fit, WEIGHTS); i++)
        sum += weights[i] * bump(centres + i * fit->width, features, fit->width, gamma);
    return sum;
}

const Form form_kernel = {{[CENTRES] = {"centres", COARSE},
                           [WEIGHTS] = {"weights", FINE},
                           [INTERCEPT] = {"intercept", FINE},
                           [GAMMA] = {"gamma", FINE}},
                          check_kernel,
                          predict_kernel};
