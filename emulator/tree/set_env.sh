# Makes programs written for CANN build and run against isotile's emulator:  . set_env.sh
# The folder may be moved or copied. Reading this file again does no harm.

isotile_script() {
    if [ -n "${BASH_VERSION-}" ]; then
        eval 'printf %s "${BASH_SOURCE[0]}"'
    elif [ -n "${ZSH_VERSION-}" ]; then
        eval 'printf %s "${(%):-%x}"'
    else
        # A plain sh does not say which file it is reading, but it has that file open.
        read -r process _ </proc/self/stat
        find /proc/"$process"/fd/ -lname '*/set_env.sh' -exec readlink {} \; | while read -r file; do
            if [ -f "${file%/*}/include/acl/acl.h" ]; then printf '%s\n' "$file"; fi
        done | tail -n 1
    fi
}

# Prints the list $2 with the folder $1 at its front.
isotile_prepend() {
    case "$2:" in
    "$1:"*) printf %s "$2" ;;
    *) printf %s "$1${2:+:$2}" ;;
    esac
}

isotile_root=$(isotile_script)
isotile_root=$(dirname "$(readlink -f "${isotile_root:-/}")")
if [ -f "$isotile_root/include/acl/acl.h" ]; then
    ASCEND_TOOLKIT_HOME=$isotile_root
    ASCEND_HOME_PATH=$isotile_root
    LD_LIBRARY_PATH=$(isotile_prepend "$isotile_root/lib64" "${LD_LIBRARY_PATH-}")
    PATH=$(isotile_prepend "$isotile_root/bin" "$PATH")
    export ASCEND_TOOLKIT_HOME ASCEND_HOME_PATH LD_LIBRARY_PATH PATH
    unset -f isotile_script isotile_prepend
    unset isotile_root
else
    echo "set_env.sh: cannot find the emulator beside this file; read it from bash or zsh" >&2
    unset -f isotile_script isotile_prepend
    unset isotile_root
    false
fi
