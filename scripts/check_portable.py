"""Checks that what macOS lacks is used only in src/base, where each use has a POSIX branch."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

EXEMPT = ("src/base/", "src/backends/cuda/module/")  # there is no CUDA for macOS

# What to use, and what for.
RULES = {
    "base/doorbell.h": r"eventfd\w*",
    "base/permits.h": r"sem_(t|init|timedwait|getvalue)|futex|pthread_(spin|barrier)\w+",
    "base/timer.h": r"timerfd\w*|clock_nanosleep",
    "base/loaded.h": r"dladdr1|dlinfo|dl_iterate_phdr|(?<=<)link\.h|program_invocation\w+",
    "base/neighbour.h": r"\w*pidfd\w*",
    "base/descriptor.h": r"pipe2|dup3|accept4|ppoll|epoll\w*|fdatasync|POLLRDHUP|SOCK_CLOEXEC"
    r"|SOCK_NONBLOCK|MSG_(NOSIGNAL|MORE)|O_(TMPFILE|PATH|DIRECT|NOATIME)|F_OFD_\w+",
    "base/platform.h": r"st_[amc]tim|environ|__linux__|__APPLE__|PLATFORM_(LINUX|DARWIN)",
    "base/c_locale.h": r"strto\w+_l|newlocale",
    "base/system.h": r"pthread_(cond_timedwait|cond_clockwait|condattr_setclock|setname_np)|gettid"
    r"|sigtimedwait|sigwaitinfo|signalfd|\w+_[gs]etaffinity\w*|sched_getcpu|prctl|syscall|mremap"
    r"|MADV_(HUGEPAGE|DONTDUMP|POPULATE\w+)|MAP_(POPULATE|HUGETLB)|CLOCK_(BOOTTIME|\w+_COARSE)",
    "a new function of base/": r"getrandom|getauxval|memfd_create|inotify\w*|sendfile|renameat2"
    r"|(posix_)?fallocate|posix_fadvise|copy_file_range|statx|memrchr|mempcpy|strchrnul|qsort_r"
    r"|reallocarray|secure_getenv|explicit_bzero|strverscmp|linux/\w+\.h|(?<=\"/)(proc|sys)(?=/)",
}
PATTERNS = {remedy: re.compile(rf"\b({names})\b") for remedy, names in RULES.items()}
ANY = re.compile(rf"\b({'|'.join(RULES.values())})\b")
STRING_OR_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|/\*.*?\*/""", re.S)


def faults(root: Path) -> Iterator[str]:
    for path in sorted((root / "src").rglob("*.[ch]")):
        name = path.relative_to(root).as_posix()
        if name.startswith(EXEMPT):
            continue
        code = STRING_OR_COMMENT.sub(lambda x: x[1] or "\n" * x[0].count("\n"), path.read_text())
        for found in ANY.finditer(code):
            remedy = next(x for x in PATTERNS if PATTERNS[x].match(code, found.start()))
            line = code.count("\n", 0, found.start()) + 1
            yield f"{name}:{line}: {found[0]} is not for every system; use {remedy}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).parent.parent)
    sys.exit("\n".join(faults(parser.parse_args().root)) or 0)


if __name__ == "__main__":
    main()
