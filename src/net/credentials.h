/* Who may use a server: a file in its state folder, which holds only the digest of each token. */
#pragma once

#include <pthread.h>

#include "base/file.h"
#include "base/json.h"
#include "net/digest.h"

enum { MAX_NAME = 64, MAX_PRIORITY = 100 };

/* The owner of the first credential, and of everything on a server that takes none. */
#define DEFAULT_OWNER "default"

typedef struct {
    char name[MAX_NAME + 1], owner[MAX_NAME + 1];
    double priority;  /* the most that its device may ask for */
    bool is_operator; /* it may see every owner's devices, and the metrics */
} Credential;

/* Letters, digits, '.', '-' and '_', starting with a letter or digit: fit for a path or a URL. */
bool name_is_plain(const char *name);

bool credentials_exist(const char *folder);

/* An object that has each credential under its name. */
json_t *credentials_read(const char *folder, Error *error);

/* `priority` is at least 1. The token is given out this once. */
bool credentials_add(const char *folder, const char *name, const char *owner, double priority,
                     bool is_operator, Digest *token, Error *error);
bool credentials_revoke(const char *folder, const char *name, Error *error);

/* Checks tokens against the file as it is now. Threads may share it. Zeroed, it can be freed. */
typedef struct {
    Path folder, file;
    pthread_mutex_t lock;
    FileStamp stamp;
    json_t *by_digest;
} Gate;

bool gate_open(Gate *gate, const char *folder, Error *error);
bool gate_admits(Gate *gate, const char *token, Credential *credential);

/* Whether the file can be read. If not, nobody is admitted. */
bool gate_is_sound(Gate *gate, Error *error);
void gate_free(Gate *gate);
