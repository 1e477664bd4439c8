#include "base/cpu_budget.h"

#include <math.h>
#include <sched.h>
#include <string.h>

#include "base/file.h"
#include "base/sizes.h"

/* "max", -1 and a missing file all mean no limit. */
static double limit_in(const char *folder, const char *name, int index) {
    double number = file_number(folder, name, index);
    return number > 0 ? number : INFINITY;
}

static Quota tighter(Quota a, Quota b) {
    return (Quota){fmin(a.cores, b.cores), fmin(a.memory_bytes, b.memory_bytes)};
}

/* fmin passes over the NaN of infinity by infinity. */
static Quota folder_quota(const char *folder) {
    Quota first = {limit_in(folder, "cpu.cfs_quota_us", 0) /
                       limit_in(folder, "cpu.cfs_period_us", 0),
                   limit_in(folder, "memory.limit_in_bytes", 0)};
    Quota second = {limit_in(folder, "cpu.max", 0) / limit_in(folder, "cpu.max", 1),
                    limit_in(folder, "memory.max", 0)};
    return tighter(first, second);
}

Quota cgroup_quota(const char *root, const char *group) {
    Error ignored;
    Path folder;
    Quota quota = {INFINITY, INFINITY};
    if (!path_format(&folder, &ignored, "%s%s/", root, group))
        return quota;
    for (char *slash; (slash = strrchr(folder.text + strlen(root), '/'));) {
        *slash = 0;
        quota = tighter(quota, folder_quota(folder.text));
    }
    return quota;
}

Quota process_quota(void) {
    Quota quota = {INFINITY, INFINITY};
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return quota;
    /* Each line is "ID:CONTROLLERS:GROUP". Version 1 mounts under the controllers' names, and
     * version 2 lists none. */
    for (char line[PATH_MAX]; fgets(line, sizeof line, groups);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        Error ignored;
        Path root;
        if (group &&
            (!*controllers || strstr(controllers, "cpu") || strstr(controllers, "memory")) &&
            path_format(&root, &ignored, "/sys/fs/cgroup/%s", controllers))
            quota = tighter(quota, cgroup_quota(root.text, group));
    }
    fclose(groups);
    return quota;
}

int cpu_budget(void) {
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    return (int)fmax(fmin(cores, process_quota().cores), 1);
}
