/* The whole file: its head, the helpers and vector functions that the kernel needs, the kernel, and
 * what isotile's headers launch it by. The cores' blocks are written first, since they tell what
 * the rest must have. */
#include "tile/ascend_c/emitter.h"

#include "base/ascii.h"
#include "tile/sim/prepared.h"
#include "tile/sim/simulate.h"

enum {
    WORKSPACE_ALIGNMENT = 512,
    LONGEST_NAME = 60
};

struct kernel {
    struct emitter *e;
    const struct sim_program *prepared;
    const char *name, **parameters;
    bool has_cube;
};

/* Letters, digits and single underscores within, from a user's text. */
static const char *identifier(struct emitter *e, const char *text, const char *otherwise) {
    char *name = TILE_NEW(e->program, char, LONGEST_NAME + 1);
    size_t n = 0;
    for (const char *c = text ? text : ""; *c && n < LONGEST_NAME; c++) {
        if (ascii_is_letter(*c) || (n && ascii_is_digit(*c)))
            name[n++] = *c;
        else if (n && name[n - 1] != '_')
            name[n++] = '_';
    }
    name[n - (n && name[n - 1] == '_')] = '\0';
    return n ? name : otherwise;
}

/* Their last underscore keeps them apart from keywords and from all other names. */
static void name_parameters(struct kernel *k) {
    struct emitter *e = k->e;
    const struct tile_block *body = e->program->body;
    struct tile_map taken = {0};
    k->parameters = TILE_NEW(e->program, const char *, body->n_arguments);
    for (size_t i = 0; i < body->n_arguments; i++) {
        const struct tile_value *value = body->arguments[i];
        const char *name = asc_text(e, "%s_", identifier(e, value->name, "argument"));
        while (*tile_map_slot(e->program, &taken, name, strlen(name)))
            name = asc_text(e, "%s%zu_", name, i);
        *tile_map_slot(e->program, &taken, name, strlen(name)) = k;
        k->parameters[i] = name;
        e->texts[value->id] =
            value->type.element == TILE_PTR ? asc_text(e, "uint64_t(%s)", name) : name;
    }
}

static void check_legal(const struct kernel *k) {
    const struct sim_program *prepared = k->prepared;
    struct emitter *e = k->e;
    for (size_t i = 0; i < prepared->n_sites; i++) {
        e->op = prepared->sites[i]->op;
        if (prepared->sites[i]->illegality)
            asc_refuse(e, NULL, "%s", prepared->sites[i]->illegality);
        if (!e->is_950 && e->op->opcode == TILE_DOT)
            asc_refuse(
                e, NULL,
                "only vector kernels are emitted for this chip, and products need ascend-950");
    }
    const struct tile_block *first = prepared->blocks[!k->has_cube];
    e->op = first ? first->owner : e->program->body->last;
    if (!e->is_950 && (k->has_cube || e->is_mixed))
        asc_refuse(e, NULL,
                   "only kernels of one block for a vector core are emitted for this chip");
}

static void write_branch(struct emitter *e, const char *opening, const struct tile_block *block) {
    if (!block)
        return;
    e->last_comment.file = NULL;
    if (opening)
        asc_line(e, "%s {", opening);
    asc_block(e, block);
    if (opening)
        asc_line(e, "}");
}

static void write_cores(const struct kernel *k) {
    struct emitter *e = k->e;
    const struct tile_block *const *blocks = k->prepared->blocks;
    e->out = &e->body;
    e->depth = 1;
    e->sub_core = e->is_mixed ? "asc_get_sub_block_id()" : !blocks[1] ? "1" : "0";
    asc_declare_buffers(e);
    asc_line(e, "%s", "");
    e->is_on_cube = true;
    if (e->is_mixed)
        asc_line(e, "if ASCEND_IS_AIC {");
    write_branch(e, NULL, blocks[0]);
    e->is_on_cube = false;
    if (!e->is_mixed) {
        write_branch(e, NULL, blocks[1] ? blocks[1] : blocks[2]);
        return;
    }
    asc_line(e, "} else {");
    bool are_alike = blocks[1] == blocks[2];
    write_branch(e, are_alike ? NULL : "if (asc_get_sub_block_id() == 0)", blocks[1]);
    write_branch(e, "if (asc_get_sub_block_id() == 1)", are_alike ? NULL : blocks[2]);
    asc_line(e, "}");
}

static size_t workspace_bytes(const struct emitter *e) {
    return round_up(e->used_bytes[TILE_GM] + 2 * e->stage_bytes, WORKSPACE_ALIGNMENT);
}

static void write_prologue(struct emitter *e) {
    if (e->is_950)
        asc_line(e, "asc_init();");
    asc_line(e, "const uint32_t block = %s;", e->is_950 ? "block_idx" : "AscendC::GetBlockIdx()");
    asc_line(e, "const uint64_t n_programs = uint64_t(grid_x) * grid_y * grid_z;");
    asc_line(e, "if (block >= n_programs)");
    asc_line(e, "    return;");
    if (!e->is_950 && e->ub_bytes) {
        asc_line(e, "AscendC::TPipe pipe;");
        asc_line(e, "AscendC::TBuf<AscendC::TPosition::VECCALC> ub;");
        asc_line(e, "pipe.InitBuffer(ub, %zu);", e->ub_bytes);
    }
    if (workspace_bytes(e))
        asc_line(e, "const uint64_t own_workspace = uint64_t(workspace) + uint64_t(block) * %zu;",
                 workspace_bytes(e));
    if (e->stage_bytes) {
        asc_line(e, "const uint64_t inward_stage = own_workspace + %zu;", e->used_bytes[TILE_GM]);
        asc_line(e, "const uint64_t outward_stage = inward_stage + %zu;", e->stage_bytes);
    }
    if (e->has_constants)
        asc_line(e, "const auto l1_constants = (__cbuf__ float *)%zu;", e->used_bytes[TILE_L1]);
    if (e->needs_identity) {
        asc_line(e, "if ASCEND_IS_AIC {");
        asc_line(e, "make_identity(l1_constants, inward_stage);");
        asc_line(e, "}");
    }
}

static void write_kernel(const struct kernel *k) {
    struct emitter *e = k->e;
    const struct tile_block *body = e->program->body;
    const char *parameters = "", *names = "";
    e->op = body->last;
    for (size_t i = 0; i < body->n_arguments; i++) {
        enum tile_element element = body->arguments[i]->type.element;
        const char *type = element == TILE_PTR ? "__gm__ uint8_t *"
                                               : asc_text(e, "%s ", asc_value_type(e, element));
        parameters = asc_text(e, "%s%s%s, ", parameters, type, k->parameters[i]);
        names = asc_text(e, "%s\"%s%.*s\", ", names, element == TILE_PTR ? "*" : "",
                         (int)strlen(k->parameters[i]) - 1, k->parameters[i]);
    }
    e->out = &e->kernel;
    e->depth = 0;
    asc_line(
        e,
        "extern \"C\" __global__ %s void %s(%suint32_t grid_x, uint32_t grid_y, uint32_t grid_z, "
        "uint32_t n_blocks, __gm__ uint8_t *workspace) {",
        !e->is_950    ? "__aicore__"
        : e->is_mixed ? "__mix__(1, 2)"
        : k->has_cube ? "__cube__"
                      : "__vector__",
        k->name, parameters);
    write_prologue(e);
    buf_append(e->out, e->body.data, e->body.size);
    asc_line(e, "}");
    buf_puts(e->out, "\n#ifdef ISOTILE_LAUNCHER\n");
    asc_line(e, "ISOTILE_LAUNCHER(%s, \"%s\", %s, %zu, %snullptr)", k->name, e->program->chip->name,
             e->is_mixed   ? "ISOTILE_CUBE_CORES | ISOTILE_VECTOR_CORES"
             : k->has_cube ? "ISOTILE_CUBE_CORES"
                           : "ISOTILE_VECTOR_CORES",
             workspace_bytes(e), names);
    buf_puts(e->out, "#endif\n");
}

static void write_head(const struct kernel *k) {
    const struct emitter *e = k->e;
    const struct chip *chip = e->program->chip;
    buf_printf(e->result,
               "// %s for %s, from isotile. The vendor's compiler has not seen this text.\n//\n"
               "// Launch it on n_blocks %s, of which the chip has %zu, with %zu bytes of UB.\n"
               "// Block b runs the programs b, b + n_blocks and so on of the grid.\n"
               "// The workspace needs %zu bytes for each block.\n\n",
               k->name, chip->name,
               e->is_mixed   ? "groups of cores"
               : k->has_cube ? "cube cores"
                             : "vector cores",
               chip->n_groups * (e->is_mixed || k->has_cube ? 1 : CHIP_VECTOR_CORES), e->ub_bytes,
               workspace_bytes(e));
    buf_printf(e->result, "#include \"%s\"\n",
               e->is_950 ? "c_api/asc_simd.h" : "kernel_operator.h");
    static const char *const of_threads[] = {"bf16", "fp16", "fp8", "simt"};
    for (size_t i = 0; e->first_threads && i < COUNT_OF(of_threads); i++)
        buf_printf(e->result, "#include \"simt_api/asc_%s.h\"\n", of_threads[i]);
    buf_puts(e->result, "\n#ifdef __clang__\n#pragma clang fp contract(off)\n#endif\n\n");
}

static const char *text_of(struct emitter *e, const struct buf *text) {
    if (text->failed)
        tile_fail(e->program, (struct tile_location){0}, ISOTILE_ERR_MEMORY, "out of memory");
    return text->size ? text->data : "";
}

static void assemble(const struct kernel *k) {
    static const char *const of_a2[] = {"arithmetic.h", "a2.h", "tiles.h", NULL};
    static const char *const of_950[] = {"arithmetic.h", "950.h", "tiles.h", "cube.h", NULL};
    static const char *const of_threads[] = {"arithmetic.h", "threads.h", NULL};
    struct emitter *e = k->e;
    const char *kernel = text_of(e, &e->kernel), *registers = text_of(e, &e->register_functions);
    const char *threads = text_of(e, &e->thread_functions);
    text_of(e, &e->body);
    text_of(e, &e->function_body);
    write_head(k);
    asc_add_helpers(e, e->is_950 ? of_950 : of_a2,
                    asc_text(e, "%s %s %s", kernel, registers, *threads ? "UB_AT" : ""),
                    "__aicore__");
    buf_puts(e->result, registers);
    if (*threads) {
        buf_puts(e->result, "namespace threads {\n\n");
        asc_add_helpers(e, of_threads, threads, "__simt_callee__ __aicore__");
        buf_printf(e->result, "%s} // namespace threads\n\n", threads);
    }
    buf_puts(e->result, kernel);
}

static void find_source(struct tile_op *op, void *is_compiled) {
    *(bool *)is_compiled |= op->pipe && op->location.line != op->text_line;
}

static void emit(struct tile_program *program, void *context) {
    struct emitter *e = context;
    sim_prepare(program, NULL);
    const struct sim_program *prepared = program->prepared;
    const struct tile_block *const *blocks = prepared->blocks;
    const char *name = identifier(e, program->name, "a");
    struct kernel k = {e, prepared,
                       str_ends_with(name, "_kernel") ? name : asc_text(e, "%s_kernel", name),
                       .has_cube = blocks[0]};
    e->is_mixed =
        blocks[0] ? blocks[1] || blocks[2] : blocks[1] && blocks[2] && blocks[1] != blocks[2];
    e->uses = tile_find_uses(program);
    e->texts = TILE_NEW(program, const char *, program->n_values);
    e->clears = TILE_NEW(program, const char *, program->n_ops);
    tile_visit_block(program->body, find_source, &e->is_compiled);
    check_legal(&k);
    name_parameters(&k);
    asc_plan_memory(e);
    write_cores(&k);
    if (e->first_threads && e->ub_bytes > program->chip->simt_ub_bytes) {
        e->remedy = prepared->has_threads ? USE_ONE_SLOT : LEAVE_ROOM_FOR_THREADS;
        asc_refuse(
            e, e->first_threads,
            "it needs threads, which leave %zu bytes of UB, and the kernel takes %zu; try %s",
            program->chip->simt_ub_bytes, e->ub_bytes,
            prepared->has_threads ? "--slots 1" : "--vector-mode simt");
    }
    write_kernel(&k);
    assemble(&k);
}

isotile_status ascend_c_emit(struct tile_program *program, struct buf *out,
                             enum ascend_c_remedy *remedy, isotile_error *err) {
    struct emitter e = {program, program->chip->has_registers, .result = out};
    isotile_status status = tile_try(program, emit, &e, err);
    struct buf *parts[] = {&e.body, &e.function_body, &e.register_functions, &e.thread_functions,
                           &e.kernel};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        buf_free(parts[i]);
    *remedy = e.remedy;
    return status;
}
