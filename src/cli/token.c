/* cleave token */
#include "base/user_folder.h"
#include "cli/commands.h"
#include "net/credentials.h"
#include "net/endpoint.h"
#include "net/identity.h"

static bool add(const char *folder, const char *name, const Options *options, Error *error) {
    const char *address = option_text(options, FLAG_ADDRESS),
               *owner = option_text(options, FLAG_OWNER),
               *certificate = option_text(options, FLAG_CERTIFICATE);
    Digest token = digest_of("", 0); /* any will do for checking the address */
    if (!address || !strchr(address, ':') ||
        !endpoint_read(&(Endpoint){}, endpoint_join_string(address, &token, &token).text, error))
        return USAGE(error,
                     "give the server's --address as devices reach it, like 192.168.1.5:7480");
    Path own;
    if (!path_format(&own, error, "%s/certificate.pem", folder))
        return false;
    if (!certificate && credentials_exist(folder) && !path_is_file(own.text))
        return USAGE(error, "the server of %s has a certificate of its own: add --certificate FILE",
                     folder);
    long priority = 1;
    Identity identity = {};
    bool ok = option_number(&priority, options, FLAG_PRIORITY, MAX_PRIORITY, error) &&
              (certificate ? identity_read(&identity, certificate, nullptr, error)
                           : identity_open(&identity, folder, error)) &&
              credentials_add(folder, name, owner ? owner : DEFAULT_OWNER, (double)priority,
                              option_text(options, FLAG_OPERATOR), &token, error);
    if (ok)
        puts(endpoint_join_string(address, &token, &identity.fingerprint).text);
    identity_free(&identity);
    return ok;
}

static bool list(const char *folder, Error *error) {
    json_t *credentials = credentials_read(folder, error), *entry;
    if (!credentials)
        return false;
    const char *name;
    printf("%-24s %-16s priority\n", "name", "owner");
    json_object_foreach(credentials, name, entry) {
        printf("%-24s %-16s %g%s\n", name, json_word(entry, "owner"),
               json_amount(entry, "priority", MAX_PRIORITY),
               json_is_true(json_object_get(entry, "operator")) ? " (operator)" : "");
    }
    json_decref(credentials);
    return true;
}

static bool run(Options *options, Error *error) {
    const char *action = options->operands.items[0],
               *name = options->operands.count > 1 ? options->operands.items[1] : nullptr;
    const char *folder = option_text(options, FLAG_STATE);
    Path standard;
    if (!folder && !user_state_folder(&standard, "server", error))
        return false;
    folder = folder ? folder : standard.text;
    if (text_equal(action, "add") && name)
        return add(folder, name, options, error);
    if ((text_equal(action, "revoke") || text_equal(action, "list")) && !credentials_exist(folder))
        return USAGE(error, "there are no credentials in %s; is that the server's --state?",
                     folder);
    if (text_equal(action, "revoke") && name)
        return credentials_revoke(folder, name, error);
    return text_equal(action, "list") && !name
               ? list(folder, error)
               : USAGE(error, "usage: cleave token add NAME, revoke NAME or list");
}

const Command command_token = {
    "token",
    "add NAME | revoke NAME | list ",
    "give and revoke devices' credentials",
    "Run it on the server, which sees each change at once. `add` prints a join string, this once.\n"
    "Devices of one owner share their uploads, and see each other on the live page.",
    1,
    2,
    TAKES(FLAG_STATE) | TAKES(FLAG_CERTIFICATE) | TAKES(FLAG_ADDRESS) | TAKES(FLAG_OWNER) |
        TAKES(FLAG_OPERATOR) | TAKES(FLAG_PRIORITY),
    run};
