#include "prune/rivals.h"

Rivals rivals_of(const float *scores, size_t classes) {
    Rivals rivals = {};
    for (size_t c = 0; c < classes; c++) {
        size_t place = rivals.count;
        rivals.count += rivals.count < MOST_RIVALS;
        for (; place > 0 && scores[rivals.classes[place - 1]] < scores[c]; place--)
            if (place < MOST_RIVALS)
                rivals.classes[place] = rivals.classes[place - 1];
        if (place < MOST_RIVALS)
            rivals.classes[place] = c;
    }
    return rivals;
}

void rivals_centre(const Rivals *rivals, double *numbers) {
    double sum = 0;
    for (size_t r = 0; r < rivals->count; r++)
        sum += numbers[r];
    for (size_t r = 0; r < rivals->count; r++)
        numbers[r] -= sum / (double)rivals->count;
}
