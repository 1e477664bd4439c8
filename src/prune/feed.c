#include "prune/feed.h"

enum { FEWEST_EXAMPLES = 8 };

bool feed_start(Feed *feed, const ExampleSource *source, Subject *subject, Error *error) {
    Model *model = subject->dense;
    size_t held_out = MIN(source->count / HELD_OUT_PERIOD, MOST_HELD_OUT);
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

void feed_free(Feed *feed) { runner_free(feed->image_layers); }

static bool bind(const Feed *feed, const Tensor *inputs, Error *error) {
    const Graph *graph = &feed->model->graph;
    if (feed->gave_image)
        return model_bind_image(feed->model, feed->values,
                                (ImageFile){inputs->data, tensor_bytes(inputs)}, error) &&
               runner_run(feed->image_layers, feed->values, &(Meter){0}, error);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        int id = graph->inputs.ids[i];
        if (!value_accepts(&graph->values[id], &inputs[i], error))
            return false;
        for (size_t k = 0; inputs[i].type == CLEAVE_FLOAT32 && k < shape_count(&inputs[i].shape); k++)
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
