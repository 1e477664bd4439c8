#include "net/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

const char *address_split(ShortText *host, const char *address) {
    bool has_brackets = *address == '[';
    address += has_brackets;
    size_t length = strcspn(address, has_brackets ? "]" : ":");
    snprintf(host->text, sizeof host->text, "%.*s", (int)length, address);
    const char *colon = strchr(address + length, ':');
    return colon ? colon + 1 : "";
}

bool address_is_loopback(const char *address) {
    ShortText host;
    address_split(&host, address);
    struct in_addr v4;
    struct in6_addr v6;
    return strcasecmp(host.text, "localhost") == 0 ||
           (inet_pton(AF_INET, host.text, &v4) == 1 && ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET) ||
           (inet_pton(AF_INET6, host.text, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}

/* Replaces the host that means every interface with the first that others can reach. */
static void name_an_interface(char *host, socklen_t room) {
    struct ifaddrs *all;
    snprintf(host, room, "127.0.0.1");
    if (getifaddrs(&all) != 0)
        return;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next)
        if (each->ifa_addr && each->ifa_addr->sa_family == AF_INET &&
            (each->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING &&
            getnameinfo(each->ifa_addr, sizeof(struct sockaddr_in), host, room, nullptr, 0,
                        NI_NUMERICHOST) == 0)
            break;
    freeifaddrs(all);
}

static bool describe_listener(ShortText *reachable, int listener) {
    struct sockaddr_storage bound = {};
    socklen_t size = sizeof bound;
    char host[INET6_ADDRSTRLEN], port[NI_MAXSERV];
    if (getsockname(listener, (struct sockaddr *)&bound, &size) != 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return false;
    if (text_equal(host, "0.0.0.0") || text_equal(host, "::"))
        name_an_interface(host, sizeof host);
    snprintf(reachable->text, sizeof reachable->text, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host,
             port);
    return true;
}

bool address_listen(int *listener, ShortText *reachable, const char *address, Error *error) {
    ShortText host;
    const char *port = address_split(&host, address);
    /* Clients try both of localhost's addresses, but many machines have no IPv6. */
    const char *number = strcasecmp(host.text, "localhost") == 0 ? "127.0.0.1" : host.text;
    struct addrinfo hints = {AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found;
    if (!*port || strtoul(port, nullptr, 10) > UINT16_MAX ||
        getaddrinfo(number, port, &hints, &found))
        return FAIL(error, CLEAVE_ERROR_USAGE, "'%s' is not an address like 127.0.0.1:7480",
                    address);
    *listener = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool ok = (*listener >= 0 &&
               setsockopt(*listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
               bind(*listener, found->ai_addr, found->ai_addrlen) == 0 &&
               listen(*listener, SOMAXCONN) == 0 && describe_listener(reachable, *listener)) ||
              FAIL_ERRNO(error, "cannot listen on %s", address);
    freeaddrinfo(found);
    if (!ok && *listener >= 0)
        close(*listener);
    return ok;
}
