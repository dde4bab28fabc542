/* platform: which system's own calls this folder may use. No other folder asks.
 *
 * Each use has a POSIX branch beside it. ISOTILE_PORTABLE picks those anywhere, so that Linux can
 * test what other systems run. */
#pragma once

#if defined(ISOTILE_PORTABLE)
#elif defined(__linux__)
#define PLATFORM_LINUX
#elif defined(__APPLE__)
#define PLATFORM_DARWIN
#endif

#include <locale.h>
#include <stdlib.h>
#include <sys/stat.h>

/* What macOS has under other names, or in another header. */
#if defined(__APPLE__)
#include <crt_externs.h>
#include <xlocale.h>

#define STAT_MODIFIED(info) ((info).st_mtimespec)
#define STAT_CHANGED(info) ((info).st_ctimespec)
#define PROCESS_ENVIRONMENT (*_NSGetEnviron())
#else
#include <unistd.h>

#define STAT_MODIFIED(info) ((info).st_mtim)
#define STAT_CHANGED(info) ((info).st_ctim)
#define PROCESS_ENVIRONMENT environ
#endif
