#include "data/framing.h"

#include <inttypes.h>
#include <math.h>

#include "base/sizes.h"

const char *const LETTERBOX_NAMES[] = {"none", "centre", "corner", nullptr};

/* Centred, sizes are rounded as Ultralytics does; in the corner, as YOLOX does. */
static bool plan_letterbox(Framing axes[2], const FramingRule *rule, const int64_t image[2],
                           Error *error) {
    if (rule->size[0] < 1 || rule->size[1] < 1)
        return INVALID(error, "a letterbox needs a size");
    double ratio =
        fmin((double)rule->size[0] / (double)image[0], (double)rule->size[1] / (double)image[1]);
    bool centres = rule->letterbox == LETTERBOX_CENTRE;
    for (int axis = 0; axis < 2; axis++) {
        size_t size = (size_t)MIN(rule->size[axis], INT32_MAX);
        size_t scaled = (size_t)fmin(fmax((centres ? rint : floor)((double)image[axis] * ratio), 1),
                                     (double)size);
        axes[axis] = (Framing){scaled, 0, scaled, centres ? (size - scaled) / 2 : 0, size};
    }
    return true;
}

/* The long side is rounded down and the crop's offset to even, as in torchvision. */
bool framing_plan(Framing axes[2], const FramingRule *rule, const int64_t image[2], Error *error) {
    if (rule->letterbox != LETTERBOX_NONE)
        return plan_letterbox(axes, rule, image, error);
    int64_t shorter = CLAMP(rule->shorter_side, 0, INT32_MAX);
    for (int axis = 0; axis < 2; axis++) {
        int64_t scaled = image[axis], wanted = MAX(rule->size[axis], 0);
        if (wanted && rule->stretches)
            scaled = wanted;
        else if (shorter)
            scaled = scaled * shorter / MIN(image[0], image[1]);
        int64_t size = wanted ? wanted : scaled;
        if (size > scaled)
            return INVALID(error,
                           "the image has %" PRId64 " pixels where the crop takes %" PRId64
                           "; resize it larger first",
                           scaled, wanted);
        axes[axis] = (Framing){(size_t)scaled, (size_t)rint((double)(scaled - size) / 2),
                               (size_t)size, 0, (size_t)size};
    }
    return true;
}
