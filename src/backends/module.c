#include "backends/module.h"

#include "base/buf.h"
#include "base/loaded.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* From the file that holds this code: in a build or a Python package, from the installed library,
 * and from the installed command. */
static const char *const module_folders[] = {".", "isotile", MODULES_FROM_COMMAND};

/* That of libisotile.so, or of the program if this code is linked into it. The caller frees it. */
static char *own_folder(void) {
    char *path = loaded_file_of(module_folders);
    char *slash = path ? strrchr(path, '/') : NULL;
    if (slash)
        *slash = '\0';
    return path;
}

static char *find_module(const char *name) {
    char *folder = own_folder(), *found = NULL;
    for (size_t i = 0; folder && !found && i < COUNT_OF(module_folders); i++) {
        char *path = str_format("%s/%s/libisotile-%s.so", folder, module_folders[i], name);
        found = path ? realpath(path, NULL) : NULL;
        free(path);
    }
    free(folder);
    return found;
}

static isotile_status load(const char *path, const char *name, const void **module,
                           isotile_error *err) {
    void *handle = dlopen(path, RTLD_NOW | RTLD_NODELETE);
    if (!handle)
        return error_set(err, ISOTILE_ERR_IO, "the module cannot be loaded: %s", dlerror());
    char symbol[64];
    snprintf(symbol, sizeof symbol, "isotile_%s_module", name);
    const char *const *build = *module = dlsym(handle, symbol);
    if (!build || strcmp(*build, MODULE_BUILD) != 0)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "%s is from another build of isotile (%.40s, and this is %s); build and "
                         "install both again",
                         path, build ? *build : "unknown", MODULE_BUILD);
    return ISOTILE_OK;
}

isotile_status module_load(const char *name, const void **module, isotile_error *err) {
    char *path = find_module(name);
    isotile_status status =
        path ? load(path, name, module, err)
             : error_set(err, ISOTILE_ERR_NOT_FOUND, "there is no libisotile-%s.so", name);
    free(path);
    return status;
}
