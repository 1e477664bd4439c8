#include "base/cpu_budget.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/sizes.h"

/* The first two numbers in a control file; 0 for "max" or a missing one. */
static void read_numbers(const char *folder, const char *name, long *first, long *second) {
    Error ignored;
    Path path;
    Buffer text = {0};
    if (path_format(&path, &ignored, "%s/%s", folder, name) &&
        file_read(path.text, 1 << 16, &text, &ignored) && buffer_append(&text, "", 1, &ignored)) {
        char *rest;
        *first = strtol((char *)text.data, &rest, 10);
        *second = strtol(rest, NULL, 10);
    }
    buffer_free(&text);
}

static int folder_quota(const char *folder) {
    long quota = 0, period = 0, unused = 0;
    read_numbers(folder, "cpu.max", &quota, &period);
    read_numbers(folder, "cpu.cfs_quota_us", &quota, &unused);
    read_numbers(folder, "cpu.cfs_period_us", &period, &unused);
    return quota > 0 && period > 0 ? (int)CLAMP(quota / period, 1, INT_MAX) : 0;
}

static int tighter(int a, int b) { return a && b ? MIN(a, b) : a + b; }

int cgroup_quota(const char *root, const char *group) {
    Error ignored;
    Path folder;
    if (!path_format(&folder, &ignored, "%s%s/", root, group))
        return 0;
    int quota = 0;
    for (char *slash; (slash = strrchr(folder.text + strlen(root), '/'));) {
        *slash = 0;
        quota = tighter(quota, folder_quota(folder.text));
    }
    return quota;
}

int cpu_budget(void) {
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return cores;
    /* Each line is "ID:CONTROLLERS:GROUP". Version 1 mounts under the controllers' names, and
     * version 2 lists none. */
    for (char line[PATH_MAX]; fgets(line, sizeof line, groups);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        Error ignored;
        Path root;
        if (group && path_format(&root, &ignored, "/sys/fs/cgroup/%s", controllers))
            cores = tighter(cores, cgroup_quota(root.text, group));
    }
    fclose(groups);
    return cores;
}
