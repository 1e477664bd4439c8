/* What the affinity mask and the control groups leave to this process. */
#pragma once

/* INFINITY where there is no limit. */
typedef struct {
    double cores, memory_bytes;
} Quota;

/* The tightest limits of `group` and its ancestors. `root` is where a version 1 controller or the
 * version 2 tree is mounted. */
Quota cgroup_quota(const char *root, const char *group);

Quota process_quota(void);

/* How many threads to run: the smaller of the affinity mask and the quota, and at least 1. */
int cpu_budget(void);
