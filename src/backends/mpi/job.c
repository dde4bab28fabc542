#include "backends/mpi/job.h"

#include "backends/mpi/module.h"
#include "base/buf.h"

#include <dlfcn.h>
#include <link.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MODULE_FILE "libisotile-mpi.so"

/* From the file that holds this code: in a build or a Python package, from the installed library,
 * and from the installed command. */
static const char *const module_folders[] = {".", "isotile", ISOTILE_MPI_FROM_COMMAND};

static bool read_number(const char *variable, size_t *number) {
    const char *text = getenv(variable);
    if (!text || !text[0] || text[strspn(text, "0123456789")])
        return false;
    *number = strtoul(text, NULL, 10);
    return *number <= INT32_MAX;
}

void job_place(size_t *rank, size_t *n_ranks) {
    if (!read_number("OMPI_COMM_WORLD_RANK", rank) ||
        !read_number("OMPI_COMM_WORLD_SIZE", n_ranks) || *rank >= *n_ranks) {
        *rank = 0;
        *n_ranks = 1;
    }
}

/* That of libisotile.so, or of the program if this code is linked into it. The caller frees it. */
static char *own_folder(void) {
    Dl_info info;
    struct link_map *object;
    bool is_library =
        dladdr1(module_folders, &info, (void **)&object, RTLD_DL_LINKMAP) && object->l_name[0];
    char *path = realpath(is_library ? object->l_name : "/proc/self/exe", NULL);
    char *slash = path ? strrchr(path, '/') : NULL;
    if (slash)
        *slash = '\0';
    return path;
}

static char *find_module(void) {
    char *folder = own_folder(), *found = NULL;
    for (size_t i = 0; folder && !found && i < COUNT_OF(module_folders); i++) {
        char *path = str_format("%s/%s/" MODULE_FILE, folder, module_folders[i]);
        found = path ? realpath(path, NULL) : NULL;
        free(path);
    }
    free(folder);
    return found;
}

/* It stays loaded, as MPI leaves threads and handlers behind. */
static isotile_status load_module(const char *path, const struct mpi_module **module,
                                  isotile_error *err) {
    void *handle = dlopen(path, RTLD_NOW | RTLD_NODELETE);
    if (!handle)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "the MPI module cannot be loaded: %s; if Open MPI is missing, run `sudo "
                         "apt-get install openmpi-bin`",
                         dlerror());
    *module = dlsym(handle, "isotile_mpi_module");
    if (!*module || strcmp((*module)->build, ISOTILE_MPI_BUILD) != 0)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "%s is from another build of isotile (%.40s, and this is %s); build and "
                         "install both again",
                         path, *module ? (*module)->build : "unknown", ISOTILE_MPI_BUILD);
    return ISOTILE_OK;
}

isotile_status job_join(double timeout_seconds, struct collectives **job, isotile_error *err) {
    if (!(timeout_seconds > 0) || isinf(timeout_seconds))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "the ranks' timeout must be a positive number of seconds, not %g",
                         timeout_seconds);
    char *path = find_module();
    if (!path)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "several ranks need MPI, and this isotile was built without it (it has "
                         "no " MODULE_FILE "): run `sudo apt-get install libopenmpi-dev "
                         "openmpi-bin`, then build and install isotile again");
    const struct mpi_module *module;
    isotile_status status = load_module(path, &module, err);
    free(path);
    return status == ISOTILE_OK ? module->join(timeout_seconds, job, err) : status;
}
