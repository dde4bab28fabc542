#include "backends/module.h"

#include "base/buf.h"
#include "base/loaded.h"

#include <dlfcn.h>
#include <errno.h>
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

static isotile_status find_module(const char *name, char **found, isotile_error *err) {
    errno = 0;
    char *folder = own_folder();
    bool lacks_memory = !folder && errno == ENOMEM;
    *found = NULL;
    for (size_t i = 0; folder && !*found && !lacks_memory && i < COUNT_OF(module_folders); i++) {
        char *path = str_format("%s/%s/libisotile-%s.so", folder, module_folders[i], name);
        *found = path ? realpath(path, NULL) : NULL;
        lacks_memory = !path || (!*found && errno == ENOMEM);
        free(path);
    }
    free(folder);
    if (lacks_memory)
        return error_no_memory(err);
    return *found ? ISOTILE_OK
                  : error_set(err, ISOTILE_ERR_NOT_FOUND, "there is no libisotile-%s.so", name);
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
    char *path;
    TRY(find_module(name, &path, err));
    isotile_status status = load(path, name, module, err);
    free(path);
    return status;
}
