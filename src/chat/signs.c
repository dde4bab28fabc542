#include "chat/signs.h"

#include "base/ascii.h"

#include <string.h>

bool signs_quote(const char *source, const char *word) {
    size_t n_bytes = strlen(word);
    for (const char *at = source; *at && (at = strstr(at + 1, word));)
        if ((at[-1] == '\'' || at[-1] == '"') && at[n_bytes] == at[-1])
            return true;
    return false;
}

bool signs_read_member(const char *source, const char *name) {
    size_t n_bytes = strlen(name);
    for (const char *at = source; *at && (at = strstr(at + 1, name));)
        if (at[-1] == '.' && at[n_bytes] != '_' && !ascii_is_alnum(at[n_bytes]))
            return true;
    return signs_quote(source, name);
}
