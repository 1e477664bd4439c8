#include "prune/feed.h"

#include "prune/augment.h"

enum { FEWEST_EXAMPLES = 8, THRIFTY_FEWEST = 100, THRIFTY_PERIOD = 10 };
constexpr double PASTED_SHARE = 0.5;

bool feed_start(Feed *feed, const ExampleSource *source, Subject *subject, bool is_thrifty,
                Error *error) {
    Model *model = subject->dense;
    size_t held_out = MIN(source->count / HELD_OUT_PERIOD, MOST_HELD_OUT);
    if (is_thrifty)
        held_out = MIN(held_out, MAX(source->count / THRIFTY_PERIOD, THRIFTY_FEWEST));
    *feed = (Feed){source, model, .held_out = {0, held_out}, .fitting = {held_out, source->count}};
    if (source->count < FEWEST_EXAMPLES)
        return INVALID(error, "pruning with data needs at least %d examples, but there are %zu",
                       FEWEST_EXAMPLES, source->count);
    if (!(feed->values = POOL_NEW(&subject->pool, Tensor, model->graph.value_count, error)))
        return false;
    return model->image_file == NONE ||
           (feed->image_layers = runner_create(model, subject->workers, model_first_inputs(model),
                                               model->graph.inputs, error));
}

void feed_free(Feed *feed) {
    runner_free(feed->image_layers);
    for (size_t i = 0; i < COUNT_OF(feed->varied); i++)
        buffer_free(&feed->varied[i]);
}

static bool bind(const Feed *feed, const Tensor *inputs, Error *error) {
    const Graph *graph = &feed->model->graph;
    if (feed->gave_image)
        return model_bind_image(feed->model, feed->values,
                                (ImageFile){inputs->data, tensor_bytes(inputs)}, error) &&
               runner_run(feed->image_layers, feed->values, &(Meter){}, error);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        int id = graph->inputs.ids[i];
        if (!value_accepts(&graph->values[id], &inputs[i], error))
            return false;
        for (size_t k = 0; inputs[i].type == CLEAVE_FLOAT32 && k < shape_count(&inputs[i].shape);
             k++)
            if (!isfinite(((const float *)inputs[i].data)[k]))
                return INVALID(error, "it has numbers that are not finite");
        feed->values[id] = inputs[i];
    }
    return true;
}

bool feed_load(Feed *feed, size_t index, Error *error) {
    const ExampleSource *source = feed->source;
    const Tensor *inputs;
    return source->load(source->state, index, &inputs, &feed->gave_image, error) &&
           (bind(feed, inputs, error) || FAIL_IN(error, "%s", source->name(source->state, index)));
}

static Tensor *first_input(const Feed *feed) {
    return &feed->values[feed->model->graph.inputs.ids[0]];
}

bool feed_can_vary(const Feed *feed) {
    if (!feed->gave_image)
        return false;
    const Tensor *image = first_input(feed);
    return image->type == CLEAVE_FLOAT32 && image->shape.rank == 4 && image->shape.dims[0] == 1;
}

static ImageAxes image_axes(const Recipe *recipe, const Shape *shape) {
    size_t a = (size_t)shape->dims[1], b = (size_t)shape->dims[2], c = (size_t)shape->dims[3];
    return recipe->has_channels_last ? (ImageAxes){c, a, b, 1, c} : (ImageAxes){a, b, c, b * c, 1};
}

static bool crop_into(const Feed *feed, Buffer *buffer, Random *random, Error *error) {
    Tensor *image = first_input(feed);
    if (!buffer_resize(buffer, tensor_bytes(image), error))
        return false;
    augment_crop((float *)buffer->data, image->data,
                 image_axes(&feed->model->recipe, &image->shape), random);
    image->data = buffer->data;
    return true;
}

bool feed_vary(Feed *feed, Random *random, Error *error) {
    if (!crop_into(feed, &feed->varied[0], random, error))
        return false;
    if (random_fraction(random) >= PASTED_SHARE)
        return true;
    Tensor *image = first_input(feed), first = *image;
    if (!feed_load(feed, feed->fitting.begin + random_below(random, range_size(feed->fitting)),
                   error))
        return false;
    if (feed_can_vary(feed) && shape_equal(&image->shape, &first.shape)) {
        if (!crop_into(feed, &feed->varied[1], random, error))
            return false;
        augment_paste(first.data, image->data, image_axes(&feed->model->recipe, &first.shape),
                      random);
    }
    *image = first;
    return true;
}

bool feed_load_fitting(Feed *feed, size_t example, Error *error) {
    size_t count = feed->fitting.end - feed->fitting.begin;
    return feed_load(feed, feed->fitting.begin + example % count, error) &&
           (example < count || !feed_can_vary(feed) || feed_vary(feed, &(Random){example}, error));
}
