/* How many cores this process may keep busy. */
#pragma once

/* The smaller of the affinity mask and the cgroup's CPU quota; at least 1. */
int cpu_budget(void);

/* The tightest quota of `group` and its ancestors in whole cores, rounded down to at least 1, or 0
 * if there is none. `root` is where the version 1 cpu controller or version 2 tree is mounted. */
int cgroup_quota(const char *root, const char *group);
