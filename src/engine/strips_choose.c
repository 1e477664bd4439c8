/* Decides which steps run as strips, and as how many. */
#include "engine/strips.h"

/* Smaller strips leave the kernels' register tiles part empty. */
enum { FEWEST_ROWS = 7, FEWEST_PIXELS = 96 };

typedef struct {
    const Schedule *schedule;
    const Tensor *tensors;
    const Machine *machine;
    int *writers;          /* for each value: its step, or NONE */
    size_t *reader_counts; /* for each value */
    Striping *stripings;
} Chooser;

static const Shape *divided_shape(const Layer *layer) {
    return layer->op->averages_rows ? &layer->inputs[0]->shape : &layer->outputs->shape;
}

static size_t height(const Layer *layer) { return (size_t)divided_shape(layer)->dims[2]; }

Range strip_rows(const Schedule *schedule, const Striping *stripings, int step, size_t strip) {
    int reader = stripings[step].reader;
    if (reader == NONE)
        return even_share(height(schedule->steps[step].layer), stripings[step].count, strip);
    const Layer *layer = schedule->steps[reader].layer;
    return layer->op->input_rows(layer, strip_rows(schedule, stripings, reader, strip));
}

static bool can_divide(const Layer *layer) {
    const Shape *input = &layer->inputs[0]->shape, *shape = divided_shape(layer);
    if (!layer->op->input_rows || layer->layout == LAYOUT_PLAIN || !layer->has_constant_weights ||
        shape->rank != 4 || shape->dims[3] == 1 || (layer->op->needs_layout && input->dims[3] == 1))
        return false;
    /* A window can lie wholly in the padding. */
    return range_size(layer->op->input_rows(layer, (Range){0, 1})) > 0 &&
           range_size(layer->op->input_rows(layer, (Range){height(layer) - 1, height(layer)})) > 0;
}

static size_t most_strips(const Layer *layer) {
    return MIN(height(layer) / FEWEST_ROWS,
               image_size(divided_shape(layer)).pixels / FEWEST_PIXELS);
}

/* Every strip reads all of the weights, while threads that share a layer divide them. So a run of
 * steps of one height gets a strip for each thread if its tensors outweigh its weights. */
static size_t choose_for_height(Chooser *chooser, size_t first) {
    const Schedule *schedule = chooser->schedule;
    const Layer *leader = schedule->steps[first].layer;
    size_t end = first, threads = chooser->machine->threads;
    double weights = 0, tensors = 0;
    for (; end < schedule->step_count; end++) {
        const Layer *layer = schedule->steps[end].layer;
        if (!can_divide(layer))
            continue;
        if (height(layer) != height(leader))
            break;
        weights += (double)(layer->weight_count -
                            (layer->layout == LAYOUT_PLANES ? layer->zero_count : 0));
        tensors +=
            (double)(shape_count(&layer->inputs[0]->shape) + shape_count(&layer->outputs->shape));
    }
    for (size_t s = first; s < end && weights < tensors; s++)
        if (can_divide(schedule->steps[s].layer) &&
            most_strips(schedule->steps[s].layer) >= threads)
            chooser->stripings[s].count = threads;
    return end;
}

/* Of the step's first input that is an image. */
static int first_writer(const Chooser *chooser, const Step *step) {
    for (size_t i = 0; i < step->inputs.count; i++) {
        int id = step->inputs.ids[i];
        if (id != NONE && has_layouts(&chooser->tensors[id]))
            return chooser->writers[id];
    }
    return NONE;
}

static bool reads_same_rows(const Layer *layer) {
    Range middle = {height(layer) / 2, height(layer) / 2 + 1};
    return range_equal(layer->op->input_rows(layer, middle), middle);
}

/* Computing a few rows twice is cheaper than passing them on, if they come from a much smaller
 * tensor. */
static bool widens_for_one_reader(const Chooser *chooser, int writer) {
    const Step *step = &chooser->schedule->steps[writer];
    const Layer *layer = step->layer;
    return can_divide(layer) && layer->op->needs_layout && !layer->epilogue.has_residual &&
           chooser->reader_counts[step->outputs.ids[0]] == 1 &&
           shape_count(&layer->outputs->shape) >= 2 * shape_count(&layer->inputs[0]->shape);
}

/* Whether the step, or a pointwise one after it, leaves little for the strips to be joined from. */
static bool narrows_again(const Chooser *chooser, size_t s) {
    const Step *steps = chooser->schedule->steps;
    size_t bytes = tensor_bytes(steps[s].layer->outputs);
    const Layer *next = s + 1 < chooser->schedule->step_count ? steps[s + 1].layer : nullptr;
    if (next && next->op->needs_layout && can_divide(next) && reads_same_rows(next) &&
        first_writer(chooser, &steps[s + 1]) == (int)s)
        bytes = tensor_bytes(next->outputs);
    return 3 * bytes <= tensor_bytes(steps[s].layer->inputs[0]);
}

/* The products for each output, zeros aside. */
static size_t depth_of(const Layer *layer) {
    size_t skipped = layer->layout == LAYOUT_PLANES ? layer->zero_count : 0;
    return (layer->weight_count - skipped) / (size_t)layer->outputs->shape.dims[1];
}

/* Neighbouring strips compute some rows twice, and then are joined. That pays only for an input
 * larger than the cache, by far if much is joined, and for layers that wait for memory. */
static size_t strips_for_cache(const Layer *layer, const Layer *writer, bool joins_little) {
    enum { FEWEST_BYTES = 2 << 20, DEEPEST_READER = 64, PRODUCTS_SAVED = 6 };
    size_t bytes = tensor_bytes(layer->inputs[0]), middle = height(layer) / 2;
    size_t cache = layer->machine->l2_bytes, caution = joins_little ? 1 : 2;
    if (bytes <= (joins_little ? cache : MAX(2 * cache, (size_t)FEWEST_BYTES)) ||
        depth_of(layer) > DEEPEST_READER)
        return 1;
    size_t repeated =
        range_size(range_overlap(layer->op->input_rows(layer, (Range){0, MAX(middle, 1)}),
                                 layer->op->input_rows(layer, (Range){middle, height(layer)})));
    size_t rows_for_each_repeat = CLAMP(depth_of(writer) / PRODUCTS_SAVED + 1, 4 * caution, 16);
    size_t most =
        1 + (size_t)layer->inputs[0]->shape.dims[2] / (rows_for_each_repeat * MAX(repeated, 1));
    return MIN(divide_up(bytes, caution * cache / 2), most);
}

static void refine(Chooser *chooser, size_t s) {
    const Step *step = &chooser->schedule->steps[s];
    const Machine *machine = chooser->machine;
    Striping *own = &chooser->stripings[s];
    int writer = first_writer(chooser, step);
    if (writer == NONE || !can_divide(step->layer))
        return;
    Striping *before = &chooser->stripings[writer];
    if (reads_same_rows(step->layer)) {
        /* Strips are joined where the tensor is small, so a layer that widens it goes its own way.
         */
        if (own->count && before->count > own->count && before->count <= most_strips(step->layer) &&
            shape_count(&step->layer->outputs->shape) <=
                2 * shape_count(&step->layer->inputs[0]->shape))
            own->count = before->count;
    } else if (widens_for_one_reader(chooser, writer) &&
               (first_writer(chooser, &chooser->schedule->steps[writer]) == NONE ||
                chooser->stripings[first_writer(chooser, &chooser->schedule->steps[writer])]
                        .reader == NONE)) {
        size_t for_cache = strips_for_cache(step->layer, chooser->schedule->steps[writer].layer,
                                            narrows_again(chooser, s));
        size_t rounds = MIN(divide_up(for_cache, machine->threads),
                            most_strips(step->layer) / machine->threads);
        own->count = own->count ? rounds * machine->threads : 0;
        *before = (Striping){own->count, own->count ? (int)s : NONE};
    }
}

Striping *strips_choose(const Schedule *schedule, const Analysis *analysis, Pool *pool,
                        Error *error) {
    size_t value_count = schedule->value_count, step_count = schedule->step_count;
    Chooser chooser = {schedule,
                       analysis->held,
                       analysis->machine,
                       POOL_NEW(pool, int, value_count, error),
                       POOL_NEW(pool, size_t, value_count, error),
                       POOL_NEW(pool, Striping, step_count, error)};
    if (!chooser.writers || !chooser.reader_counts || !chooser.stripings)
        return nullptr;
    for (size_t v = 0; v < value_count; v++)
        chooser.writers[v] = NONE;
    for (size_t s = 0; s <= step_count; s++) {
        IdList read = s < step_count ? schedule->steps[s].inputs : schedule->outputs;
        for (size_t i = 0; i < read.count; i++)
            if (read.ids[i] != NONE)
                chooser.reader_counts[read.ids[i]]++;
    }
    for (size_t s = 0; s < step_count; s++) {
        chooser.writers[schedule->steps[s].outputs.ids[0]] = (int)s;
        chooser.stripings[s].reader = NONE;
    }
    for (size_t s = 0; s < step_count;)
        s = can_divide(schedule->steps[s].layer) ? choose_for_height(&chooser, s) : s + 1;
    for (size_t s = 0; s < step_count; s++)
        refine(&chooser, s);
    for (size_t s = 0; s < step_count; s++)
        if (chooser.stripings[s].count == 1)
            chooser.stripings[s] = (Striping){0, NONE};
    return chooser.stripings;
}
