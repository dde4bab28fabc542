#include "tile/passes/passes.h"

#include "tile/ir/text.h"
#include "tile/ttir/import.h"

const struct tile_pass tile_passes[] = {
    {"parse"},
    {"check", tile_check_bounds},
    {"blockify", tile_blockify},
    {"carry", tile_carry_offsets, true},
    {"access", tile_find_blocks, true},
    {"decompose", tile_decompose},
    {"legalise", tile_legalise},
    {"hoist", tile_hoist, true},
    {"simplify", tile_simplify, true},
    {"fuse", tile_fuse, true},
    {"group", tile_group},
    {"borrow", tile_borrow, true},
};
const size_t tile_n_passes = COUNT_OF(tile_passes);

static isotile_status find_pass(struct slice name, bool must_be_optional, size_t *index,
                                isotile_error *err) {
    for (*index = 0; *index < tile_n_passes && !slice_is(name, tile_passes[*index].name);)
        ++*index;
    if (*index < tile_n_passes && (!must_be_optional || tile_passes[*index].is_optional))
        return ISOTILE_OK;
    struct buf names = {0};
    for (size_t i = 0; i < tile_n_passes; i++)
        if (!must_be_optional || tile_passes[i].is_optional)
            buf_printf(&names, "%s%s", names.size ? ", " : "", tile_passes[i].name);
    error_write(err, ISOTILE_ERR_INVALID,
                *index < tile_n_passes ? "the pass \"%.*s\" cannot be disabled; choose from: %s"
                                       : "there is no pass \"%.*s\"; choose from: %s",
                SLICE(name), names.failed ? "" : names.data);
    buf_free(&names);
    return ISOTILE_ERR_INVALID;
}

/* A bit for each pass that runs. */
static isotile_status choose_passes(const struct tile_request *request, uint64_t *chosen,
                                    isotile_error *err) {
    const uint64_t check = 1 << 1;
    size_t index = tile_n_passes - 1;
    if (request->last_pass)
        TRY(find_pass((struct slice){request->last_pass, strlen(request->last_pass)}, false, &index,
                      err));
    *chosen = (((uint64_t)2 << index) - 1) & ~check;
    *chosen |= request->checks_bounds ? check : 0;
    for (const char *at = request->disable; at && *(at += strspn(at, ", "));
         at += strcspn(at, ", ")) {
        TRY(find_pass((struct slice){at, strcspn(at, ", ")}, true, &index, err));
        *chosen &= ~((uint64_t)1 << index);
    }
    return ISOTILE_OK;
}

void tile_compile(struct tile_program *program, void *context) {
    const struct tile_request *request = context;
    const char *name = request->source_name;
    struct scanner s =
        scanner_of_file(program, tile_copy_text(program, name, strlen(name)), request->text);
    uint64_t chosen = 0;
    isotile_error err;
    if (choose_passes(request, &chosen, &err) != ISOTILE_OK) {
        program->reading.file = NULL;
        tile_fail(program, program->reading, err.status, "%s", err.message);
    }
    if (tile_is_own_text(&s))
        tile_read(&s);
    else
        ttir_import(&s);
    tile_verify(program);
    if (chosen > 1)
        tile_ungroup(program);
    for (size_t i = 1; i < tile_n_passes; i++) {
        if (chosen >> i & 1) {
            tile_passes[i].run(program);
            tile_verify(program);
        }
    }
}
