/* cleave deploy */
#include "cli/planning.h"
#include "net/endpoint.h"

static bool deploy_to(const char *url, Model *model, const Options *options, Error *error) {
    cleave_edge_options edge;
    Endpoint endpoint;
    size_t bytes;
    if (!read_edge_options(&edge, options, error) || !endpoint_read(&endpoint, url, error) ||
        !cleave_model_deploy(model, url, &edge, &bytes, error))
        return false;
    if (option_text(options, FLAG_JSON))
        return print_json(json_pack("{so, sI}", "edge", json_text(endpoint.url.text),
                                    "bytes_deployed", (json_int_t)bytes),
                          error);
    printf("%s has the model, after sending %s\n", endpoint.url.text, bytes_text(bytes).text);
    return true;
}

/* One server that fails does not keep the model from the others. */
static bool run(Options *options, Error *error) {
    Words urls = options->flags[FLAG_EDGE];
    if (urls.count == 0)
        return USAGE(error, "deploy needs a server: add --edge URL");
    Model *model = open_model(options, error);
    if (!model)
        return false;
    size_t failures = 0;
    for (size_t i = 0; i < urls.count; i++) {
        bool ok = deploy_to(urls.items[i], model, options, error);
        if (!ok && urls.count > 1)
            print_note("%s", error->message);
        failures += !ok;
    }
    cleave_model_free(model);
    return failures == 0 ||
           (urls.count > 1 &&
            FAIL(error, error->status, "%zu of %zu servers failed", failures, urls.count));
}

const Command command_deploy = {
    "deploy",
    "MODEL ",
    "upload a model to a server now",
    "Uploads what each server lacks of the model, or with --cut of the layers that would run\n"
    "there, and waits. An upload that was interrupted goes on where it stopped.",
    1,
    1,
    TAKES(FLAG_EDGE) | TAKES(FLAG_CUT) | RECIPE_FLAGS | TAKES(FLAG_JSON),
    run};
