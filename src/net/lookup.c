#include "net/lookup.h"

#include "net/address.h"

static int start(Lookup *lookup, const char *address, struct addrinfo **found) {
    const char *port = address_split(&lookup->host, address);
    lookup->hints = (struct addrinfo){AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    if (getaddrinfo(lookup->host.text, port, &lookup->hints, found) == 0)
        return 0;
    *found = nullptr;
    lookup->hints.ai_flags = AI_NUMERICSERV;
    lookup->request = (struct gaicb){lookup->host.text, port, &lookup->hints};
    int code = getaddrinfo_a(GAI_NOWAIT, &(struct gaicb *){&lookup->request}, 1, nullptr);
    return code == 0 ? EAI_INPROGRESS : code;
}

bool lookup_poll(Lookup *lookup, const char *address, struct addrinfo **found, Error *error) {
    int code = lookup->is_busy ? gai_error(&lookup->request) : start(lookup, address, found);
    if (lookup->is_busy)
        *found = code == 0 ? lookup->request.ar_result : nullptr;
    lookup->is_busy = code == EAI_INPROGRESS;
    return code == 0 || lookup->is_busy ||
           FAIL(error, CLEAVE_ERROR_NETWORK, "cannot find the host %s: %s", lookup->host.text,
                gai_strerror(code));
}

void lookup_stop(Lookup *lookup) {
    if (lookup->is_busy && gai_cancel(&lookup->request) != EAI_CANCELED) {
        while (gai_error(&lookup->request) == EAI_INPROGRESS)
            gai_suspend(&(const struct gaicb *){&lookup->request}, 1, nullptr);
        if (gai_error(&lookup->request) == 0)
            freeaddrinfo(lookup->request.ar_result);
    }
    lookup->is_busy = false;
}
