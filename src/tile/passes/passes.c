#include "tile/passes/passes.h"

#include "tile/ascend/ascend.h"
#include "tile/ir/text.h"
#include "tile/ttir/import.h"

enum {
    FOR_ALL = FOR_CPU | FOR_ASCEND,
    CHECK_PASS = 1
};

static const struct tile_pass passes[] = {
    {"parse", NULL, FOR_ALL},
    {"check", tile_check_bounds, FOR_ALL},
    {"blockify", tile_blockify, FOR_ALL},
    {"carry", tile_carry_offsets, FOR_ALL, true},
    {"access", tile_find_blocks, FOR_ALL, true},
    {"decompose", tile_decompose, FOR_CPU},
    {"legalise", tile_legalise, FOR_CPU},
    {"hoist", tile_hoist, FOR_ALL, true},
    {"simplify", tile_simplify, FOR_ALL, true},
    {"fuse", tile_fuse, FOR_CPU, true},
    {"group", tile_group, FOR_CPU},
    {"borrow", tile_borrow, FOR_CPU, true},
    {"legalise", ascend_legalise, FOR_ASCEND},
    {"narrow", ascend_narrow, FOR_ASCEND, true},
    {"dots", ascend_tile_dots, FOR_ASCEND},
    {"place", ascend_place, FOR_ASCEND},
    {"fold", ascend_fold, FOR_ASCEND, true},
    {"route", ascend_route, FOR_ASCEND},
    {"feed", ascend_feed, FOR_ASCEND},
    {"retile", ascend_retile, FOR_ASCEND},
    {"split", ascend_split, FOR_ASCEND, true},
    {"promote", ascend_promote, FOR_ASCEND, true},
    {"map", ascend_map, FOR_ASCEND},
    {"fuse", ascend_fuse, FOR_ASCEND, true},
    {"registers", ascend_use_registers, FOR_ASCEND},
    {"buffers", ascend_make_buffers, FOR_ASCEND},
    {"coalesce", ascend_coalesce, FOR_ASCEND},
    {"pipeline", ascend_find_stages, FOR_ASCEND, true},
    {"multibuffer", ascend_multibuffer, FOR_ASCEND, true},
    {"plan", ascend_plan_memory, FOR_ASCEND},
    {"flags", ascend_insert_flags, FOR_ASCEND, true},
    {"barriers", ascend_insert_barriers, FOR_ASCEND},
    {"share", ascend_share, FOR_ASCEND},
    {"cores", ascend_part_cores, FOR_ASCEND},
    {"schedule", ascend_schedule, FOR_ASCEND},
};
_Static_assert(COUNT_OF(passes) < 64, "a bit for each");

const struct tile_pass *tile_pass(unsigned target, size_t index) {
    for (size_t i = 0; i < COUNT_OF(passes); i++)
        if (passes[i].targets & target && index-- == 0)
            return &passes[i];
    return NULL;
}

/* A bit for each of these targets' passes that has the name. */
static uint64_t named(struct slice name, unsigned targets, bool must_be_optional) {
    uint64_t found = 0;
    for (size_t i = 0; i < COUNT_OF(passes); i++)
        if (passes[i].targets & targets && (passes[i].is_optional || !must_be_optional))
            found |= (uint64_t)slice_is(name, passes[i].name) << i;
    return found;
}

static isotile_status refuse_pass(struct slice name, unsigned target, bool must_be_optional,
                                  isotile_error *err) {
    struct buf names = {0};
    const struct tile_pass *pass;
    for (size_t i = 0; (pass = tile_pass(target, i)); i++)
        if (!must_be_optional || pass->is_optional)
            buf_printf(&names, "%s%s", names.size ? ", " : "", pass->name);
    error_write(err, ISOTILE_ERR_INVALID,
                named(name, target, false) ? "the pass \"%.*s\" cannot be disabled; choose from: %s"
                                           : "there is no pass \"%.*s\"; choose from: %s",
                SLICE(name), names.failed ? "" : names.data);
    buf_free(&names);
    return ISOTILE_ERR_INVALID;
}

/* A bit for each pass that runs, if it is the target's. */
static isotile_status choose_passes(const struct tile_request *request, unsigned target,
                                    uint64_t *chosen, isotile_error *err) {
    *chosen = UINT64_MAX;
    if (request->last_pass) {
        struct slice name = {request->last_pass, strlen(request->last_pass)};
        if (!named(name, target, false))
            return refuse_pass(name, target, false, err);
        *chosen = 2 * named(name, target, false) - 1;
    }
    *chosen = (*chosen & ~((uint64_t)1 << CHECK_PASS)) | (uint64_t)request->checks_bounds
                                                             << CHECK_PASS;
    for (const char *at = request->disable; at && *(at += strspn(at, ", "));
         at += strcspn(at, ", ")) {
        struct slice name = {at, strcspn(at, ", ")};
        if (!named(name, FOR_ALL, true))
            return refuse_pass(name, target, true, err);
        *chosen &= ~named(name, FOR_ALL, true);
    }
    return ISOTILE_OK;
}

struct scanner tile_scan_request(struct tile_program *program, const struct tile_request *request) {
    const char *name = request->source_name;
    return scanner_of_file(program, tile_copy_text(program, name, strlen(name)), request->text);
}

struct admission {
    struct tile_program *program;
    bool runs_passes;
};

/* Text from Ascend's passes can be interpreted as long as it is for one core. */
static void admit(struct tile_op *op, void *context) {
    const struct admission *a = context;
    bool is_ascends =
        op->opcode >= TILE_COPY || (op->opcode == TILE_REDUCE && op->n_attributes > 1);
    for (size_t i = 0; i < op->n_results; i++)
        is_ascends |= op->results[i]->space != TILE_UNPLACED;
    if (tile_opcodes[op->opcode].traits & TILE_STEERS || (is_ascends && a->runs_passes))
        tile_fail(a->program, op->location, ISOTILE_ERR_UNSUPPORTED,
                  "this %s is from a late pass for Ascend; begin with the TTIR, or with a "
                  "finished pipe program",
                  tile_opcodes[op->opcode].name);
}

void tile_compile(struct tile_program *program, void *context) {
    const struct tile_request *request = context;
    unsigned target = program->chip ? FOR_ASCEND : FOR_CPU;
    struct scanner s = tile_scan_request(program, request);
    uint64_t chosen = 0;
    isotile_error err;
    if (choose_passes(request, target, &chosen, &err) != ISOTILE_OK) {
        program->reading.file = NULL;
        tile_fail(program, program->reading, err.status, "%s", err.message);
    }
    if (tile_is_own_text(&s))
        tile_read(&s);
    else
        ttir_import(&s);
    tile_verify(program);
    tile_visit_block(program->body, admit, &(struct admission){program, chosen > 1});
    if (chosen > 1)
        tile_ungroup(program);
    for (size_t i = 1; i < COUNT_OF(passes); i++) {
        if (chosen >> i & 1 && passes[i].targets & target) {
            passes[i].run(program);
            tile_verify(program);
        }
    }
}
