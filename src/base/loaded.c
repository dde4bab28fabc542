#include "base/loaded.h"

#include "base/platform.h"
#include "base/util.h"

#include <dlfcn.h>

#if defined(PLATFORM_LINUX) && defined(__GLIBC__)
#include <link.h>

/* For the program, dladdr gives only the name that it was started by. */
char *loaded_file_of(const void *address) {
    Dl_info info;
    struct link_map *object;
    bool is_library =
        dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP) && object->l_name[0];
    return realpath(is_library ? object->l_name : "/proc/self/exe", NULL);
}

char *loaded_library_file(void *handle) {
    struct link_map *library;
    return dlinfo(handle, RTLD_DI_LINKMAP, (void *)&library) == 0 ? realpath(library->l_name, NULL)
                                                                  : NULL;
}
#else
char *loaded_file_of(const void *address) {
    Dl_info info;
    return dladdr(address, &info) && info.dli_fname ? realpath(info.dli_fname, NULL) : NULL;
}

char *loaded_library_file(void *handle UNUSED) {
    return NULL;
}
#endif
