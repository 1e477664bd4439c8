/* KNN: the mean of the nearest samples, weighted by the inverse of their distance. */
#include "predict/regress_fit.h"

enum { POINTS, TARGETS };
enum { NEIGHBOURS = 5 };

/* Keeps the weight of an exact match finite, and the sum of weights above zero. */
static const double NEAREST = 1e-9, FARTHEST = 1e100;

typedef struct {
    double squared_distance, target;
} Neighbour;

bool fit_knn(Fit *fit, const Dataset *data, Pool *, Error *error) {
    return fit_append(fit, POINTS, data->features, data->count * data->width, error) &&
           fit_append(fit, TARGETS, data->targets, data->count, error);
}

static bool check_neighbours(const Fit *fit, Error *error) {
    size_t count = fit_length(fit, TARGETS);
    return (count > 0 || INVALID(error, "'targets' is empty")) &&
           fit_expect_length(fit, &form_neighbours, POINTS, multiply_sizes(count, fit->width),
                             error);
}

static double predict_neighbours(const Fit *fit, const double *features) {
    Neighbour nearest[NEIGHBOURS + 1]; /* in order; the last place takes whichever drops out */
    size_t count = 0;
    for (size_t i = 0; i < fit_length(fit, TARGETS); i++) {
        const double *point = fit_list(fit, POINTS) + i * fit->width;
        double distance = squared_distance(point, features, fit->width);
        size_t place = count;
        for (; place > 0 && distance < nearest[place - 1].squared_distance; place--)
            nearest[place] = nearest[place - 1];
        nearest[place] = (Neighbour){distance, fit_list(fit, TARGETS)[i]};
        count += count < NEIGHBOURS;
    }
    double sum = 0, total_weight = 0;
    for (size_t i = 0; i < count; i++) {
        double weight = 1 / fmin(sqrt(nearest[i].squared_distance) + NEAREST, FARTHEST);
        sum += weight * nearest[i].target;
        total_weight += weight;
    }
    return sum / total_weight;
}

const Form form_neighbours = {{[POINTS] = {"points", COARSE}, [TARGETS] = {"targets", COARSE}},
                              check_neighbours,
                              predict_neighbours};
