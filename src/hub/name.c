#include "hub/name.h"

#include "base/buf.h"
#include "base/path.h"

#include <string.h>

bool name_is_hash(const char *text, size_t n_digits) {
    return strspn(text, "0123456789abcdef") == n_digits && !text[n_digits];
}

static bool is_repository(const char *text) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/";
    const char *slash = strchr(text, '/');
    /* The cache spells the slash as "--", so the hub allows no such pair in a name. */
    return slash && slash == strrchr(text, '/') && !text[strspn(text, allowed)] && text[0] != '.' &&
           path_stays_inside(text) && !strstr(text, "--");
}

/* Copies the text up to the next separator, and steps over it. False if it is empty or too long. */
static bool take_part(const char **text, char part[NAME_BYTES]) {
    size_t length = strcspn(*text, "@:");
    if (length == 0 || length >= NAME_BYTES)
        return false;
    memcpy(part, *text, length);
    part[length] = '\0';
    *text += length;
    return true;
}

isotile_status name_parse(const char *model, struct hub_name *name, isotile_error *err) {
    *name = (struct hub_name){0};
    if (strstr(model, "://"))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%s is a URL; give only the model's name, as in owner/name, and set "
                         "HF_ENDPOINT to use a mirror",
                         model);
    const char *rest = model;
    bool is_name = take_part(&rest, name->repository) && is_repository(name->repository);
    bool is_file_name = str_ends_with(model, ".gguf") || str_ends_with(model, ".safetensors");
    if (!is_name || (!*rest && is_file_name))
        return error_set(err, ISOTILE_ERR_NOT_FOUND,
                         "there is no file or folder \"%s\"; give a model's folder, a .gguf file, "
                         "or a Hugging Face name of the form owner/name",
                         model);
    while (*rest) {
        char *part = *rest++ == '@' ? name->revision : name->tag;
        if (*part || !take_part(&rest, part) || !path_stays_inside(part))
            return error_set(err, ISOTILE_ERR_INVALID,
                             "%s is not of the form owner/name[@revision][:quantisation]", model);
    }
    if (!*name->revision)
        memcpy(name->revision, "main", sizeof "main");
    return ISOTILE_OK;
}
