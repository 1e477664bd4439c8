#include "net/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

/* Returns the port, which is "" if there is none. */
static const char *split_address(ShortText *host, const char *address) {
    bool has_brackets = *address == '[';
    address += has_brackets;
    size_t length = strcspn(address, has_brackets ? "]" : ":");
    snprintf(host->text, sizeof host->text, "%.*s", (int)length, address);
    const char *colon = strchr(address + length, ':');
    return colon ? colon + 1 : "";
}

bool address_is_loopback(const char *address) {
    ShortText host;
    split_address(&host, address);
    struct in_addr v4;
    struct in6_addr v6;
    return strcasecmp(host.text, "localhost") == 0 ||
           (inet_pton(AF_INET, host.text, &v4) == 1 && ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET) ||
           (inet_pton(AF_INET6, host.text, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}

static bool describe_listener(ShortText *url, int listener) {
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[INET6_ADDRSTRLEN], port[NI_MAXSERV];
    if (getsockname(listener, (struct sockaddr *)&bound, &size) != 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return false;
    snprintf(url->text, sizeof url->text,
             bound.ss_family == AF_INET6 ? "http://[%s]:%s" : "http://%s:%s", host, port);
    return true;
}

bool address_listen(int *listener, ShortText *url, const char *address, Error *error) {
    ShortText host;
    const char *port = split_address(&host, address);
    /* Clients try both of localhost's addresses, but many machines have no IPv6. */
    const char *number = strcasecmp(host.text, "localhost") == 0 ? "127.0.0.1" : host.text;
    struct addrinfo hints = {AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found;
    if (!*port || strtoul(port, NULL, 10) > UINT16_MAX || getaddrinfo(number, port, &hints, &found))
        return FAIL(error, CLEAVE_ERROR_USAGE, "'%s' is not an address like 127.0.0.1:7480",
                    address);
    *listener = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool ok = (*listener >= 0 &&
               setsockopt(*listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
               bind(*listener, found->ai_addr, found->ai_addrlen) == 0 &&
               listen(*listener, SOMAXCONN) == 0 && describe_listener(url, *listener)) ||
              FAIL_ERRNO(error, "cannot listen on %s", address);
    freeaddrinfo(found);
    if (!ok && *listener >= 0)
        close(*listener);
    return ok;
}
