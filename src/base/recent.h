/* A few things in order of their last use, of which the oldest gives way to a new one. */
#pragma once

#include <stddef.h>

enum { RECENT_CAPACITY = 8 };

/* Zeroed, it is empty. */
typedef struct {
    void *items[RECENT_CAPACITY];
} Recent;

typedef void RecentFree(void *item);

/* Moves the first item that matches to the front and returns it; null if none does. */
void *recent_find(Recent *recent, bool (*matches)(const void *item, const void *key),
                  const void *key);

void recent_add(Recent *recent, void *item, RecentFree *free_item);
void recent_free(Recent *recent, RecentFree *free_item);
