#include "base/system.h"

#include "base/buf.h"
#include "base/platform.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif
#ifdef PLATFORM_DARWIN
#include <mach/mach.h>
#include <sys/sysctl.h>
#endif

enum {
    PATH_BYTES = 4096
};

/* Reads the `index`th number after `key` on the first line of a file that starts with `key`.
 * Returns `absent` if there is no such file, line or number. */
static uint64_t read_number(const char *folder, const char *name, const char *key, int index,
                            uint64_t absent) {
    char line[PATH_BYTES + 64];
    snprintf(line, sizeof line, "%s/%s", folder, name);
    FILE *stream = fopen(line, "re");
    if (!stream)
        return absent;
    uint64_t result = absent;
    while (fgets(line, sizeof line, stream)) {
        if (!str_starts_with(line, key))
            continue;
        char *at = line + strlen(key), *end;
        for (int i = 0; i <= index; i++, at = end) {
            long long value = strtoll(at, &end, 10);
            result = end == at || value < 0 ? absent : (uint64_t)value;
        }
        break;
    }
    fclose(stream);
    return result;
}

static uint64_t room_under(uint64_t limit, uint64_t used) {
    return limit == UINT64_MAX ? limit : limit - min_size(limit, used);
}

static void apply_cgroup(const char *folder, struct cgroup_limits *limits) {
    static const struct {
        const char *quota, *period;
        int period_index;
        const char *limit, *usage, *file_cache[2];
    } versions[] = {
        {"cpu.max", "cpu.max", 1, "memory.max", "memory.current", {"active_file", "inactive_file"}},
        {"cpu.cfs_quota_us",
         "cpu.cfs_period_us",
         0,
         "memory.limit_in_bytes",
         "memory.usage_in_bytes",
         {"total_active_file", "total_inactive_file"}},
    };
    for (size_t v = 0; v < COUNT_OF(versions); v++) {
        uint64_t quota = read_number(folder, versions[v].quota, "", 0, 0);
        uint64_t period = read_number(folder, versions[v].period, "", versions[v].period_index, 0);
        if (quota && period)
            limits->n_cores = min_size(limits->n_cores, div_up(quota, period));

        /* The file cache counts as used, but gives way to new allocations. */
        uint64_t used = read_number(folder, versions[v].usage, "", 0, 0);
        for (size_t i = 0; i < 2; i++)
            used -=
                min_size(used, read_number(folder, "memory.stat", versions[v].file_cache[i], 0, 0));
        uint64_t limit = read_number(folder, versions[v].limit, "", 0, UINT64_MAX);
        limits->free_bytes = min_size(limits->free_bytes, room_under(limit, used));
    }
}

struct cgroup_limits system_cgroup_limits(const char *membership, const char *root) {
    struct cgroup_limits limits = {UINT64_MAX, UINT64_MAX};
    FILE *stream = fopen(membership, "re");
    if (!stream)
        return limits;
    char line[PATH_BYTES / 2], folder[PATH_BYTES];
    while (fgets(line, sizeof line, stream)) { /* id:controllers:/path */
        char *controllers = strchr(line, ':');
        char *path = controllers ? strchr(++controllers, ':') : NULL;
        if (!path)
            continue;
        *path++ = '\0';
        path[strcspn(path, "\n")] = '\0';
        for (char *end = path + strlen(path); end; end = strrchr(path, '/')) { /* and each parent */
            *end = '\0';
            snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, path);
            apply_cgroup(folder, &limits);
        }
    }
    fclose(stream);
    return limits;
}

static struct cgroup_limits own_cgroup_limits(void) {
    return system_cgroup_limits("/proc/self/cgroup", "/sys/fs/cgroup");
}

static size_t count_cores(bool is_machines UNUSED) {
    size_t n_cores = (size_t)sysconf(_SC_NPROCESSORS_ONLN);
#if defined(PLATFORM_LINUX)
    /* Hardware threads of one core share its arithmetic units and gain us nothing. */
    cpu_set_t allowed, cores;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        CPU_ZERO(&cores);
        for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
            if (is_machines ? cpu >= n_cores : !CPU_ISSET(cpu, &allowed))
                continue;
            char folder[64];
            snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%zu/topology", cpu);
            size_t first_sibling = read_number(folder, "thread_siblings_list", "", 0, cpu);
            CPU_SET(first_sibling, &cores);
        }
        n_cores = (size_t)CPU_COUNT(&cores);
    }
#elif defined(PLATFORM_DARWIN)
    /* The fast cores. Every step would wait for the slow ones. */
    int n_fast;
    size_t n_bytes = sizeof n_fast;
    if (sysctlbyname("hw.perflevel0.physicalcpu", &n_fast, &n_bytes, NULL, 0) == 0 ||
        sysctlbyname("hw.physicalcpu", &n_fast, &n_bytes, NULL, 0) == 0)
        n_cores = (size_t)n_fast;
#endif
    return max_size(1, min_size(n_cores, own_cgroup_limits().n_cores));
}

size_t system_core_count(void) {
    return count_cores(false);
}

size_t system_core_share(size_t n_processes) {
    return min_size(count_cores(false), max_size(1, count_cores(true) / n_processes));
}

static uint64_t room_under_rlimit(int resource, const char *status_key) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return UINT64_MAX;
    return room_under(limit.rlim_cur, read_number("/proc/self", "status", status_key, 0, 0) << 10);
}

uint64_t system_available_memory(void) {
    uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t room = read_number("/proc", "meminfo", "MemAvailable:", 0, installed >> 10) << 10;
#if defined(PLATFORM_DARWIN)
    vm_statistics64_data_t pages;
    mach_msg_type_number_t n_words = HOST_VM_INFO64_COUNT;
    mach_port_t host = mach_host_self();
    if (host_statistics64(host, HOST_VM_INFO64, (host_info64_t)&pages, &n_words) == KERN_SUCCESS)
        room = ((uint64_t)pages.free_count + pages.inactive_count + pages.purgeable_count) *
               vm_kernel_page_size;
    mach_port_deallocate(mach_task_self(), host);
#endif
    room = min_size(room, own_cgroup_limits().free_bytes);
    room = min_size(room, room_under_rlimit(RLIMIT_AS, "VmSize:"));
    return min_size(room, room_under_rlimit(RLIMIT_DATA, "VmData:"));
}

void *system_map_pages(size_t n_bytes) {
    if (n_bytes > SIZE_MAX / 2)
        return NULL;
    n_bytes = round_up(n_bytes, HUGE_PAGE_BYTES);
    char *mapped = mmap(NULL, n_bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t n_before = round_up((uintptr_t)mapped, HUGE_PAGE_BYTES) - (uintptr_t)mapped;
    char *pages = mapped + n_before;
    if (n_before)
        munmap(mapped, n_before);
    munmap(pages + n_bytes, HUGE_PAGE_BYTES - n_before);
#ifdef MADV_HUGEPAGE
    madvise(pages, n_bytes, MADV_HUGEPAGE);
#endif
    return pages;
}

void system_unmap_pages(void *pages, size_t n_bytes) {
    if (pages)
        munmap(pages, round_up(n_bytes, HUGE_PAGE_BYTES));
}

void system_trim_heap(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

void system_raise_file_limit(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return;
    /* macOS reports no hard limit, but refuses more than its kernel allows. */
    rlim_t most = files.rlim_max == RLIM_INFINITY ? 1 << 20 : files.rlim_max;
    for (; most > files.rlim_cur; most /= 2)
        if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, files.rlim_max}) == 0)
            return;
}
