#include "base/recent.h"

static void *put_first(Recent *recent, void *item, size_t vacant) {
    for (; vacant > 0; vacant--)
        recent->items[vacant] = recent->items[vacant - 1];
    return recent->items[0] = item;
}

void *recent_find(Recent *recent, bool (*matches)(const void *item, const void *key),
                  const void *key) {
    for (size_t i = 0; i < RECENT_CAPACITY && recent->items[i]; i++)
        if (matches(recent->items[i], key))
            return put_first(recent, recent->items[i], i);
    return nullptr;
}

void recent_add(Recent *recent, void *item, RecentFree *free_item) {
    if (recent->items[RECENT_CAPACITY - 1])
        free_item(recent->items[RECENT_CAPACITY - 1]);
    put_first(recent, item, RECENT_CAPACITY - 1);
}

void recent_free(Recent *recent, RecentFree *free_item) {
    for (size_t i = 0; i < RECENT_CAPACITY && recent->items[i]; i++)
        free_item(recent->items[i]);
    *recent = (Recent){};
}
