/* The Compose file. Node names are plain, so they need no escaping in it. */
#include <unistd.h>

#include "fog/setup.h"

static bool write_service(FILE *file, const Topology *topology, const FogNode *node, Error *error) {
    const char *name = node->name;
    bool is_cloud = topology_index(topology, node) == topology->node_count;
    fprintf(file, "  \"%s\":\n    <<: *node\n", name);
    if (is_cloud)
        fputs("    command: [\"cloud\", \"/fog\", \"--hosts\", \"names\"]\n", file);
    else
        fprintf(file,
                "    command: [\"fog\", \"node\", \"/fog\", \"--name\", \"%s\", \"--hosts\", "
                "\"names\"]\n",
                name);
    if (node->source.kind == SOURCE_STDIN)
        fputs("    stdin_open: true\n", file);
    fprintf(file,
            "    volumes:\n"
            "      - ./topology.json:/fog/topology.json:ro\n"
            "      - ./keys/%s.json:/fog/keys/%s.json:ro\n"
            "      - ./state/%s:/fog/state/%s\n",
            name, name, name, name);
    /* Docker would create a missing folder for root alone. */
    Home home;
    return home_locate(&home, topology, node, error) && folder_create(home.path.text, error);
}

/* A container's zone is UTC, and devices that send local time mean the site's. */
static ShortText local_zone(void) {
    ShortText link = {""}, zone = {""};
    const char *name = readlink("/etc/localtime", link.text, sizeof link.text - 1) > 0
                           ? strstr(link.text, "zoneinfo/")
                           : nullptr;
    text_append(zone.text, sizeof zone, "%s", name ? strchr(name, '/') + 1 : "UTC");
    return zone;
}

bool compose_write(const Topology *topology, Error *error) {
    Path path;
    AtomicFile file = {};
    bool ok = topology_path(&path, topology, "compose.yaml", error) &&
              atomic_file_open(&file, path.text, error);
    if (ok)
        fprintf(file.stream,
                "# One container for each node. The image is built from deploy/Containerfile.\n"
                "# `cleave fog keys` replaces this file: put changes in compose.override.yaml.\n"
                "x-node: &node\n"
                "  image: cleave:" CLEAVE_VERSION "\n"
                "  user: \"%u:%u\"\n"
                "  restart: unless-stopped\n"
                "  read_only: true\n"
                "  cap_drop: [ALL]\n"
                "  environment:\n"
                "    TZ: \"${TZ:-%s}\"\n"
                "services:\n",
                getuid(), getgid(), local_zone().text);
    for (size_t n = 0; ok && n < topology->node_count + topology->is_centralised; n++)
        ok = write_service(file.stream, topology, &topology->nodes[n], error);
    if (ok)
        fputs("  # docker compose run --rm operator fog status /fog --hosts names\n"
              "  operator:\n"
              "    <<: *node\n"
              "    profiles: [operator]\n"
              "    restart: \"no\"\n"
              "    volumes:\n"
              "      - .:/fog\n",
              file.stream);
    ok = ok && atomic_file_commit(&file, error);
    atomic_file_close(&file);
    return ok;
}
