#include "fog/score.h"

#include "base/statistics.h"
#include "fog/column.h"

/* The probability comes first, for compare_numbers. */
typedef struct {
    double probability;
    bool is_positive;
} Ranked;

/* The mean, over the positives, of the precision among all that rank at least as high. */
static double average_precision(Ranked *ranked, size_t count) {
    qsort(ranked, count, sizeof *ranked, compare_numbers);
    double found = 0, tied = 0, sum = 0;
    for (size_t i = count; i-- > 0;) {
        tied += ranked[i].is_positive;
        if (i > 0 && ranked[i - 1].probability == ranked[i].probability)
            continue;
        found += tied;
        sum += tied * found / (double)(count - i);
        tied = 0;
    }
    return sum / found;
}

static json_t *score_classes(size_t classes, const double *answers, const double *labels,
                             Rows rows) {
    Ranked *ranked = calloc(rows.count, sizeof *ranked);
    if (!ranked)
        return nullptr;
    double right = 0;
    for (size_t i = 0; i < rows.count; i++) {
        double label = labels[rows.items[i]];
        right += (double)likeliest_class(answers + i * classes, classes) == label;
        ranked[i] = (Ranked){answers[i * classes + 1], label == 1};
    }
    json_t *score =
        json_pack("{s:f, s:o*}", "accuracy", right / (double)rows.count, "average_precision",
                  classes == 2 ? json_finite(average_precision(ranked, rows.count)) : nullptr);
    free(ranked);
    return score;
}

static json_t *score_values(const FogNode *node, const double *answers, const double *labels,
                            Rows rows) {
    double squares = 0, deviation = column_measure(labels, rows.items, rows.count, node).deviation;
    for (size_t i = 0; i < rows.count; i++)
        squares += pow(answers[i] - labels[rows.items[i]], 2) / (double)rows.count;
    return json_pack("{s:o, s:o}", "r2", json_finite(1 - squares / (deviation * deviation)), "rmse",
                     json_finite(sqrt(squares)));
}

json_t *score_answers(const FogNode *node, const double *answers, const double *labels, Rows rows,
                      Error *error) {
    size_t classes = node->classes.count;
    json_t *score = classes ? score_classes(classes, answers, labels, rows)
                            : score_values(node, answers, labels, rows);
    if (!score)
        (void)OUT_OF_MEMORY(error);
    return score;
}
