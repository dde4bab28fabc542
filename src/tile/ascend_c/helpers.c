/* The files in helpers/ are cut into sections, each of which begins with a line of "//:" and the
 * names that it defines. A section may use only earlier ones. */
#include "base/ascii.h"
#include "base/embedded.h"
#include "tile/ascend_c/emitter.h"

extern const struct embedded_file helper_files[];

struct section {
    const char *names, *text;
    bool is_needed;
};

static bool is_in_name(char c) {
    return ascii_is_alnum(c) || c == '_';
}

static bool has_word(const char *text, const char *word) {
    for (const char *at = text; (at = strstr(at, word)); at++)
        if ((at == text || !is_in_name(at[-1])) && !is_in_name(at[strlen(word)]))
            return true;
    return false;
}

static bool is_used_by(struct emitter *e, const struct section *section, const char *text) {
    for (const char *name = section->names; *name == ' '; name += strcspn(name, " \n")) {
        name++;
        if (has_word(text, tile_copy_text(e->program, name, strcspn(name, " \n"))))
            return true;
    }
    return false;
}

static void cut(struct emitter *e, const char *file, struct section **sections, size_t *n) {
    const struct embedded_file *found = embedded_find(helper_files, file, strlen(file));
    char *at =
        strstr(tile_copy_text(e->program, (const char *)found->bytes, found->n_bytes), "\n//:");
    while (at) {
        const char *names = at + strlen("\n//:");
        *TILE_APPEND(e->program, *sections, *n) = (struct section){names, strchr(names, '\n') + 1};
        if ((at = strstr(at + 1, "\n//:")))
            *at = '\0';
    }
}

void asc_add_helpers(struct emitter *e, const char *const *files, const char *users,
                     const char *qualifier) {
    struct section *sections = NULL;
    size_t n = 0;
    for (; *files; files++)
        cut(e, *files, &sections, &n);
    for (size_t i = n; i-- > 0;) {
        sections[i].is_needed = is_used_by(e, &sections[i], users);
        for (size_t later = i + 1; later < n && !sections[i].is_needed; later++)
            sections[i].is_needed =
                sections[later].is_needed && is_used_by(e, &sections[i], sections[later].text);
    }
    for (size_t i = 0; i < n; i++) {
        if (!sections[i].is_needed)
            continue;
        const char *text = sections[i].text;
        for (const char *at; (at = strstr(text, "__aicore__")); text = at + strlen("__aicore__"))
            buf_printf(e->result, "%.*s%s", (int)(at - text), text, qualifier);
        buf_printf(e->result, "%s\n", text);
    }
}
