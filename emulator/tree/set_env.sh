# Makes programs written for CANN build and run against isotile's emulator:  . set_env.sh
# The folder may be moved or copied. Reading this file again does no harm.

if [ -n "${BASH_VERSION-}" ]; then
    eval 'isotile_path=${BASH_SOURCE[0]}'
elif [ -n "${ZSH_VERSION-}" ]; then
    eval 'isotile_path=${(%):-%x}'
else
    # A plain sh does not say which file it is reading, but it has that file open.
    IFS= read -r isotile_path </proc/self/stat
    isotile_path=$(find "/proc/${isotile_path%% *}/fd/" -lname '*/set_env.sh' 2>/dev/null |
        sort -V | tail -n 1)
fi
isotile_path=$(dirname "$(readlink -f "${isotile_path:-/}")")

if [ -f "$isotile_path/include/acl/acl.h" ]; then
    ASCEND_TOOLKIT_HOME=$isotile_path
    ASCEND_HOME_PATH=$isotile_path
    case "${LD_LIBRARY_PATH-}:" in
    "$isotile_path/lib64:"*) ;;
    *) LD_LIBRARY_PATH=$isotile_path/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} ;;
    esac
    case "$PATH:" in
    "$isotile_path/bin:"*) ;;
    *) PATH=$isotile_path/bin:$PATH ;;
    esac
    export ASCEND_TOOLKIT_HOME ASCEND_HOME_PATH LD_LIBRARY_PATH PATH
    unset isotile_path
else
    echo "set_env.sh: cannot find the emulator beside this file" >&2
    unset isotile_path
    false
fi
