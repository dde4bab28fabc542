/* loaded: the files that this process's code came from. Paths are absolute and without links, the
 * caller frees them, and NULL means that the system does not say. */
#pragma once

/* The library or program that holds a static variable. */
char *loaded_file_of(const void *address);

/* The library behind a handle from dlopen. Only Linux says. */
char *loaded_library_file(void *handle);
