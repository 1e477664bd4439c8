/* cleave fog export and cleave fog import */
#include "cli/fog.h"
#include "fog/network.h"

static bool export(const Topology *topology, Options *options, Error *error) {
    const char *path = option_text(options, FLAG_OUTPUT);
    if (!path)
        return USAGE(error, "give a file for --output");
    Network network;
    bool ok = network_collect(&network, topology, notes_from(nullptr), error) &&
              network_export(&network, path, error);
    network_free(&network);
    return ok;
}

static bool run_export(Options *options, Error *error) {
    return with_topology(export, HOSTS_AS_WRITTEN, options, error);
}

const Command command_fog_export = {
    "fog export",
    "DIR --output FILE ",
    "write the network as ONNX",
    "Collects the weights from the running nodes, or from DIR. The model takes a row of raw\n"
    "readings for each sample, and has an output for each actuator.",
    1,
    1,
    TAKES(FLAG_OUTPUT),
    run_export,
    LISTED(FLAG_HOSTS)};

static bool import(const Topology *topology, Options *options, Error *error) {
    Network network;
    bool ok = network_import(&network, topology, options->operands.items[1], error) &&
              network_install(&network, notes_from(nullptr), error);
    network_free(&network);
    return ok;
}

static bool run_import(Options *options, Error *error) {
    return with_topology(import, HOSTS_AS_WRITTEN, options, error);
}

const Command command_fog_import = {"fog import",
                                    "DIR MODEL ",
                                    "take the weights of an ONNX multilayer perceptron",
                                    "Divides the model among the nodes, in DIR/state. It needs the "
                                    "network's sizes and activation,\n"
                                    "and takes raw readings in the sensors' order.",
                                    2,
                                    2,
                                    0,
                                    run_import};
