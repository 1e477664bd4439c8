/* Preloaded, it is a name server that does not answer for localhost while a file "hold" exists. */
#include <dlfcn.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai) {
    while (name && strcmp(name, "localhost") == 0 && access("hold", F_OK) == 0)
        usleep(10000);
    typeof(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    return real(name, service, req, pai);
}
